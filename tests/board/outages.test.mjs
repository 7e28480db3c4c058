import assert from 'node:assert/strict'
import fs from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'

import { TOKEN } from './github.mjs'
import { answers, glyphs, newWorld, waitsFor } from './world.mjs'

const exhausted = (reset) => ({ 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': reset / 1000 })
const limits = {
  primary: (reset) => ({
    headers: exhausted(reset),
    body: { errors: [{ type: 'RATE_LIMITED', message: 'API rate limit exceeded' }] },
  }),
  secondary: (reset) => ({
    status: 403,
    headers: { 'retry-after': Math.ceil((reset - Date.now()) / 1000) },
    body: { message: 'You have exceeded a secondary rate limit.' },
  }),
}

for (const [kind, refusal] of Object.entries(limits)) {
  test(`after a ${kind} rate limit, nothing is sent until its reset`, async (t) => {
    const world = await newWorld(t)
    const issue = world.github.add()
    let reset
    world.github.intercept = (_, execute) => (reset ? execute() : refusal((reset = Math.ceil(Date.now() / 1000 + 8) * 1000)))
    world.start()
    await world.swept(/rate limit/)
    await world.marked(issue, '▶✔')
    assert.equal(world.github.requests.filter(({ at }) => at < reset).length, 1)
  })
}

const outages = {
  401: [{ status: 401, body: { message: 'Bad credentials' } }, /token/],
  503: [{ status: 503, body: '<html>Unavailable</html>' }, /503/],
  'a page that is not JSON': [{ body: '<html>Sign in</html>' }, /apiUrl/],
  'errors with no data': [{ body: { data: null, errors: [{ message: 'Something went wrong' }] } }, /went wrong/],
}

for (const [name, [answer, reason]] of Object.entries(outages)) {
  test(`${name} is reported, stops no run and loses no answer`, async (t) => {
    const world = await newWorld(t)
    const issue = world.github.add()
    world.plan(waitsFor('end', answers('Paid for.')))
    world.start()
    await world.run(0)
    world.github.intercept = () => answer
    await world.swept(reason)
    world.open('end')
    await world.eventually(async () => assert.equal((await world.json('runs'))[0].outcome, 'done'))
    world.github.intercept = (_, execute) => execute()
    await world.marked(issue, '▶✔')
    assert.match(issue.comments[1].body, /Paid for\./)
    assert.equal(world.runCount(), 1)
  })
}

test('an item with a partial error is held, and the others run', async (t) => {
  const world = await newWorld(t)
  const { github } = world
  const blocker = github.issue({ state: 'CLOSED', unreadable: ['state', 'closed'] })
  const fields = ['parent', 'labels', 'fieldValueByName', 'comments', 'assignees', 'timelineItems', 'subIssues']
  const broken = [...fields.map((field) => github.add({ unreadable: [field] })), github.add({ blockedBy: [blocker] })]
  const whole = github.add()
  world.start()
  await world.marked(whole, '▶✔')
  for (const issue of broken) await world.held(issue, 'unreadable')
  await world.cycles()
  assert.deepEqual([broken.map(glyphs).join(''), world.runCount()], ['', 1])
  for (const issue of [blocker, ...broken]) issue.unreadable = []
  for (const issue of broken) await world.marked(issue, '▶✔')
})

test('an issue that cannot be read keeps its run', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add()
  world.plan(waitsFor('end', answers('Done.')))
  world.start()
  await world.run(0)
  issue.unreadable = ['content', 'title', 'state', 'closed']
  await world.cycles()
  issue.unreadable = []
  world.open('end')
  await world.marked(issue, '▶✔')
})

test('a run waits until it is known whose comments belong in its prompt', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add()
  world.github.comment(issue, 'maintainer', 'Do not touch the database.')
  let failures = 1
  world.github.intercept = ({ name }, execute) => (name === 'Permission' && failures-- > 0 ? { status: 502, body: '' } : execute())
  world.start()
  assert.match((await world.run(0)).prompt, /Do not touch the database/)
})

test('an issue that takes no comments starts no run, and does not hold up the next', async (t) => {
  const world = await newWorld(t)
  const [locked, next] = [world.github.add({ locked: true }), world.github.add()]
  world.configure({}, { maxConcurrent: 1 })
  world.start()
  await world.marked(next, '▶✔')
  await world.eventually(async () => assert.match((await world.json('explain', locked.task))[0].reason, /locked/))
  assert.equal(world.runCount(), 1)
})

test('doctor names a wrong owner, project or token', async (t) => {
  const world = await newWorld(t)
  const failures = async () => JSON.stringify((await world.json('doctor')).filter(({ status }) => status === 'fail'))
  world.configure({ owner: 'nobody' })
  assert.match(await failures(), /nobody/)
  world.configure({ project: 808 })
  assert.match(await failures(), /808/)
  world.configure()
  world.env.GH_TOKEN = 'expired'
  assert.match(await failures(), /token/)
  delete world.env.GH_TOKEN
  assert.match(await failures(), /GH_TOKEN/)
})

test('a name that the project lacks is reported, with those that it has', async (t) => {
  const world = await newWorld(t)
  const warning = async (watcher) => {
    world.configure(watcher, { runners: { one: {}, two: {} } })
    const { status, detail, fix } = (await world.json('doctor')).find(({ check }) => check === 'watcher work')
    return status === 'warn' ? `${detail}: ${fix}` : status
  }
  const runners = ['one', 'two']
  assert.equal(await warning({ runners, statusValue: 'TODO' }), 'ok')
  assert.match(await warning({ statusField: 'Stauts' }), /no field Stauts.*`statusField`.*Title, Status, Lane$/)
  assert.match(await warning({ statusValue: 'To do' }), /no option To do.*`statusValue`.*Backlog, Todo/)
  assert.match(await warning({ laneField: 'Lnae' }), /no field Lnae.*`laneField`/)
  delete world.github.fields.Lane
  assert.equal(await warning({}), 'ok')
  assert.match(await warning({ runners }), /no field Lane/)
  assert.equal((await world.command('--once')).code, 0)
  world.configure({ laneField: 'Lnae' })
  world.start()
  await world.swept(/no field Lnae/)
})

const overloads = {
  'a 502': () => ({ status: 502, body: 'Bad gateway' }),
  'a timeout': () => ({ body: { data: null, errors: [{ message: 'This may be the result of a timeout' }] } }),
  'a resource limit': (execute) => {
    const errors = [{ type: 'RESOURCE_LIMITS_EXCEEDED', path: ['nodes', 0], message: 'Resource limits exceeded.' }]
    return { body: { ...execute().body, errors } }
  },
}

for (const [name, overload] of Object.entries(overloads)) {
  test(`a read that ends in ${name} is made smaller, and an issue that never fits is held alone`, async (t) => {
    const world = await newWorld(t)
    const { github } = world
    const [huge, blocker] = [github.add(), github.issue()]
    for (let count = 0; count < 40; count++) github.add({ blockedBy: [blocker] })
    const last = github.add()
    github.intercept = ({ variables: { first, ids = [] } }, execute) =>
      first > 25 || ids.length > 8 || ids.includes(`I_${huge.number}`) ? overload(execute) : execute()
    world.start()
    await world.marked(last, '▶✔')
    const gates = (await world.json('explain')).filter(({ id }) => id !== last.task).map(({ gate }) => gate)
    assert.deepEqual(gates.sort(), [...Array(40).fill('blocked-by'), 'unreadable'])
    assert.equal(glyphs(huge), '')
  })
}

test('an outage in the middle of a read is not put down to each issue in turn', async (t) => {
  const world = await newWorld(t)
  const { github } = world
  for (let count = 0; count < 40; count++) github.add()
  github.intercept = ({ name }, execute) => (name === 'Issues' ? { status: 502, body: '' } : execute())
  world.configure({ pollIntervalMs: 3_600_000 })
  world.start()
  await world.swept(/502/)
  const sizes = github.requests.filter(({ name }) => name === 'Issues').map(({ variables }) => variables.ids.length)
  assert.deepEqual(sizes, [30, 15, 7, 3, 1, 0])
})

test('an answer that repeats the token is posted without it', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add()
  world.plan(answers(`The token is ${TOKEN}.`))
  world.start()
  await world.marked(issue, '▶✔')
  assert.match(issue.comments[1].body, /The token is \[token\]\./)
})

const tokenSources = {
  GH_TOKEN: () => ({ GH_TOKEN: TOKEN, GITHUB_TOKEN: 'outranked' }),
  GITHUB_TOKEN: () => ({ GH_TOKEN: '', GITHUB_TOKEN: TOKEN }),
  'gh auth token': (world) => {
    const script = `#!/bin/sh\n[ "$1 $2" = 'auth token' ] && echo ${TOKEN}\n`
    fs.writeFileSync(join(world.bin, 'gh'), script, { mode: 0o755 })
    return { GH_TOKEN: undefined }
  },
}

for (const [source, provide] of Object.entries(tokenSources)) {
  test(`a token from ${source} works, and is in no log, output or file`, async (t) => {
    const world = await newWorld(t)
    const issue = world.github.add()
    Object.assign(world.env, provide(world))
    world.github.intercept = () => ({ status: 500, body: { message: `No route for Bearer ${TOKEN}` } })
    world.start()
    await world.swept(/500/)
    const printed = [await world.json('status'), await world.json('doctor')]
    world.github.intercept = (_, execute) => execute()
    await world.marked(issue, '▶✔')
    await world.kill()
    assert.ok(!JSON.stringify([world.log, printed, issue.comments]).includes(TOKEN))
    const paths = fs.readdirSync(world.configDir, { recursive: true }).map((name) => join(world.configDir, name))
    const files = paths.filter((path) => fs.statSync(path, { throwIfNoEntry: false })?.isFile())
    assert.ok(files.some((path) => path.includes('/runs/')))
    assert.deepEqual(files.filter((path) => fs.readFileSync(path).includes(TOKEN)), [])
  })
}
