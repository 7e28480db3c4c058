import assert from 'node:assert/strict'
import fs from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'

import { VIEWER, minutesAgo } from './model.mjs'
import { answers, glyphs, hitsLimit, newWorld, waitsFor } from './world.mjs'

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))

test('each gate holds an issue under its name and number, in order, until its cause is gone', async (t) => {
  const world = await newWorld(t)
  const { github } = world
  const [parent, blocker, child] = [github.issue({ state: 'CLOSED' }), github.issue(), github.issue()]
  const issue = github.add({
    ...{ values: { Status: 'Backlog', Lane: 'elsewhere' }, createdAt: minutesAgo(1), parent, blockedBy: [blocker] },
    ...{ assignees: ['writer', 'helper'], labels: ['bug', 'hold'], subIssues: [child] },
  })
  for (const glyph of '▶✘▶✘▶⏸⛔') github.comment(issue, 'helper', `${glyph} earlier`)
  world.configure({ accounts: ['helper'], holdLabels: ['hold'] })
  world.plan(waitsFor('end', answers('Done.')))
  world.start()

  const steps = [
    ['status', 1, /Backlog/, () => (issue.values.Status = 'Todo')],
    ['lane', 2, /elsewhere/, () => delete issue.values.Lane],
    ['parent-closed', 3, /#1/, () => (parent.state = 'OPEN')],
    ['blocked-by', 4, /#2/, () => (blocker.state = 'CLOSED')],
    ['last-marker', 6, /⛔/, () => github.comment(issue, 'helper', '✘ try again')],
    ['max-attempts', 7, /3/, () => issue.comments.splice(0, 2)],
    ['given-up', 8, /⏸/, () => issue.comments.splice(3, 1)],
    ['person', 9, /writer/, () => issue.assignees.shift()],
    ['person', 9, /hold/, () => issue.labels.pop()],
    ['sub-issues', 11, /#3/, () => Object.assign(issue, { parent: null, subIssues: [] })],
    ['settling', 12, /new/, () => (issue.createdAt = minutesAgo(16))],
  ]
  for (const [gate, number, reason, lift] of steps) {
    await world.eventually(async () => {
      const lines = await world.json('explain', ...(number === 1 ? [issue.task] : []))
      assert.deepEqual(lines.map((line) => [line.id, line.gate, line.number]), [[issue.task, gate, number]])
      assert.match(lines[0].reason, reason)
    })
    assert.equal(world.runCount(), 0, `it ran past ${gate}`)
    lift()
  }
  await world.run(0)
  await world.held(issue, 'run-alive', 5)
  world.open('end')
  await world.marked(issue, '▶✔')
  await world.cycles()
  await world.held(issue, 'last-marker', 6)
  assert.equal(world.runCount(), 1)
})

test('a new issue need not settle if it has a parent or a child', async (t) => {
  const world = await newWorld(t)
  const { github } = world
  const createdAt = minutesAgo(1)
  const child = github.add({ createdAt, parent: github.issue() })
  const parent = github.add({ createdAt, subIssues: [github.issue({ state: 'CLOSED' })] })
  const alone = github.add({ createdAt })
  world.start()
  await world.marked(child, '▶✔')
  await world.marked(parent, '▶✔')
  const { clearsAt } = await world.held(alone, 'settling', 12)
  assert.ok(Math.abs(Date.parse(clearsAt) - Date.parse(createdAt) - 15 * 60_000) < 30_000, clearsAt)
})

const unnamed = {
  'belongs to another owner': (world) => {
    world.github.owner.login = 'someone'
    return [{ owner: 'someone' }, []]
  },
  'is not the only project, and the token cannot read them all': () => [{}, ['projectItems']],
}

for (const [why, arrange] of Object.entries(unnamed)) {
  test(`an issue is read again and started when its board ${why}`, async (t) => {
    const world = await newWorld(t)
    const { github } = world
    const [watcher, unreadable] = arrange(world)
    const [first, moved, removed, last] = times(4, () => github.add({ unreadable }))
    world.configure({ ...watcher, pollIntervalMs: 3_600_000 }, { maxConcurrent: 1 })
    world.plan(waitsFor('end', answers('Done.')))
    world.start()
    await world.run(0)
    moved.values.Status = 'Backlog'
    github.items = github.items.filter(({ issue }) => issue !== removed)
    world.open('end')
    await world.marked(last, '▶✔')
    assert.deepEqual([first, moved, removed].map(glyphs), ['▶✔', '', ''])
    assert.match((await world.held(moved, 'status', 1)).reason, /Backlog/)
    assert.match((await world.held(removed, 'status', 1)).reason, /not on the board/)
  })
}

test('explain finds an issue that was added since the last read', async (t) => {
  const world = await newWorld(t)
  world.configure({ pollIntervalMs: 3_600_000 })
  world.start()
  await world.swept(/board/)
  await world.held(world.github.add({ values: { Lane: 'elsewhere' } }), 'lane', 2)
})

for (const __typename of ['User', 'Organization']) {
  test(`the oldest issue goes first, and other items never do, for the owner ${__typename}`, async (t) => {
    const world = await newWorld(t)
    const { github } = world
    github.owner.__typename = __typename
    github.addOther('DRAFT_ISSUE', 'SWEEPER: OFF')
    github.addOther('PULL_REQUEST', 'A change')
    github.addOther('REDACTED', 'Hidden')
    const closed = github.add({ state: 'CLOSED', values: { Stage: 'Ready' } })
    const issues = [50, 70, 60].map((age) =>
      github.add({ title: `Aged ${age}`, createdAt: minutesAgo(age), values: { Status: 'Done', Stage: 'Ready' } }),
    )
    world.configure({ statusField: 'Stage', statusValue: 'Ready' }, { maxConcurrent: 1 })
    world.start()
    for (const issue of issues) await world.marked(issue, '▶✔')
    const runs = await Promise.all(times(3, (number) => world.run(number)))
    assert.deepEqual(runs.map(({ prompt }) => /Aged (\d+)/.exec(prompt)[1]), ['70', '60', '50'])
    await world.cycles()
    assert.deepEqual([world.runCount(), glyphs(closed)], [3, ''])
  })
}

test('what decides is found past the first 100 of every list', async (t) => {
  const world = await newWorld(t)
  const { github } = world
  const closed = times(100, () => github.issue({ state: 'CLOSED' }))
  const accounts = times(100, (index) => `account-${index}`)
  const chatter = (issue) => times(120, (index) => github.comment(issue, 'writer', `Remark ${index}.`))
  times(105, () => github.add({ values: { Status: 'Done' } }))
  const blocked = github.add({ blockedBy: [...closed, github.issue()] })
  const parent = github.add({ subIssues: [...closed, github.issue()] })
  const labelled = github.add({ labels: [...accounts, 'hold'] })
  const assigned = github.add({ assignees: [...accounts, 'writer'] })
  const [finished, free] = [github.add(), github.add({ blockedBy: closed, subIssues: closed, labels: accounts })]
  chatter(finished)
  github.comment(finished, VIEWER, '✔ Between two long talks.')
  chatter(finished)
  chatter(free)
  world.configure({ accounts, holdLabels: ['hold'], pollIntervalMs: 1000 })
  world.start()
  await world.marked(free, '▶✔')
  assert.equal((await world.run(0)).prompt.match(/Remark \d+\./g).length, 120)
  await world.held(blocked, 'blocked-by', 4)
  await world.held(parent, 'sub-issues', 11)
  await world.held(labelled, 'person', 9)
  await world.held(assigned, 'person', 9)
  await world.held(finished, 'last-marker', 6)
  assert.equal(world.runCount(), 1)
})

const runners = { one: { model: 'model-one' }, two: { model: 'model-two' } }
const modelOf = ({ argv }) => argv.find((word) => word.includes('model-')).replace(/.*model-/, '')

test('a lane pins a runner, however busy; without one the least busy takes the issue', async (t) => {
  const world = await newWorld(t)
  world.configure({ runners: ['one', 'two'] }, { runners, maxConcurrent: 4 })
  world.plan(...times(4, () => waitsFor('end', answers('Done.'))))
  world.start()
  const taken = []
  for (const Lane of ['two', { text: 'two' }, undefined, undefined]) {
    world.github.add({ values: { Lane } })
    taken.push(modelOf(await world.run(taken.length)))
  }
  assert.deepEqual(taken, ['two', 'two', 'one', 'one'])
})

test('with all runners dark an issue waits, and its 🪫 use up no attempt', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add()
  world.configure({ runners: ['one', 'two'], maxAttempts: 1 }, { runners })
  world.plan(hitsLimit(3600), hitsLimit(3600), answers('At last.'))
  world.start()
  await world.marked(issue, '▶🪫▶🪫')
  assert.deepEqual([modelOf(await world.run(0)), modelOf(await world.run(1))].sort(), ['one', 'two'])
  assert.ok((await world.held(issue, 'runner-cooldown', 10)).clearsAt)
  const parent = world.github.add({ subIssues: [world.github.issue()] })
  await world.held(parent, 'runner-cooldown', 10)
  await world.cycles()
  assert.equal(world.runCount(), 2)

  assert.equal((await world.command('retry', issue.task)).code, 0)
  await world.marked(issue, '▶🪫▶🪫▶✔')
})

test('an issue is found by its body, and cannot be retried once it is closed', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add({ body: 'The footer overlaps.' })
  world.configure({})
  world.start()
  await world.marked(issue, '▶✔')
  assert.equal(JSON.parse((await world.command('runs', '--search', 'footer', '--json')).stdout).length, 1)
  issue.state = 'CLOSED'
  await world.cycles()
  assert.match((await world.command('retry', issue.task)).stderr, /cannot run again: it is closed/)
})

test('an exec runner gets the prompt on stdin, and its stdout is the answer', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add({ title: '$(title)' })
  const runner = { executor: 'exec', argv: ['sh', '-c', 'echo "$GREETING"; cat'], env: { GREETING: 'Hello.' } }
  world.configure({ runner, prompt: 'Do {{title}} in {{repo}}, number {{number}}.' })
  world.start()
  await world.marked(issue, '▶✔')
  assert.match(issue.comments[1].body, /Hello\.\n[^]*Do \$\(title\) in acme\/app, number 1\./)
})

test("a run inherits the token, unless its runner's env replaces it", async (t) => {
  const world = await newWorld(t)
  world.env.GITHUB_TOKEN = 'second'
  const tokens = async (number) => (await world.run(number)).env.match(/^(GH|GITHUB)_TOKEN=.*/gm).sort()
  const env = { GH_TOKEN: '', GITHUB_TOKEN: '' }
  world.configure({ runners: ['plain', 'blank'] }, { runners: { plain: {}, blank: { env } }, maxConcurrent: 1 })
  for (const Lane of ['plain', 'blank']) world.github.add({ values: { Lane } })
  world.start()
  assert.deepEqual(await tokens(0), [`GH_TOKEN=${world.env.GH_TOKEN}`, 'GITHUB_TOKEN=second'])
  assert.deepEqual(await tokens(1), ['GH_TOKEN=', 'GITHUB_TOKEN='])
})

const switches = {
  'the issue SWEEPER: OFF': ({ github }) => {
    times(100, () => github.add({ values: { Status: 'Done' } }))
    const issue = github.add({ title: 'SWEEPER: OFF', values: { Status: 'Backlog' } })
    return () => (issue.state = 'CLOSED')
  },
  'the file SWEEPER-OFF': (world) => file(world, 'SWEEPER-OFF'),
  'the file DISPATCH-OFF': (world) => file(world, 'DISPATCH-OFF'),
}

function file(world, name) {
  fs.writeFileSync(join(world.configDir, name), '')
  return () => fs.rmSync(join(world.configDir, name))
}

for (const [name, turnOn] of Object.entries(switches)) {
  test(`${name} starts nothing, and lets a run finish`, async (t) => {
    const world = await newWorld(t)
    const [first, second] = [world.github.add(), world.github.add()]
    world.configure({}, { maxConcurrent: 1 })
    world.plan(waitsFor('end', answers('Done.')))
    world.start()
    await world.run(0)
    await world.held(second, 'max-concurrent')
    const turnOff = turnOn(world)
    await world.held(second, 'kill-switch')
    world.open('end')
    await world.marked(first, '▶✔')
    await world.held(second, 'kill-switch')
    assert.deepEqual([world.runCount(), glyphs(second)], [1, ''])
    turnOff()
    await world.marked(second, '▶✔')
  })
}

test('runsPerHour holds an issue like any task', async (t) => {
  const world = await newWorld(t)
  const [first, second] = [world.github.add(), world.github.add()]
  world.configure({}, { runsPerHour: 1 })
  world.start()
  await world.marked(first, '▶✔')
  await world.held(second, 'runs-per-hour')
  assert.equal(glyphs(second), '')
})

test('doctor and a dry run show what would start, and write nothing', async (t) => {
  const world = await newWorld(t)
  const { github } = world
  const [ready, spent] = [github.add(), github.add()]
  for (const glyph of '▶✘▶✘▶✘') github.comment(spent, VIEWER, `${glyph} earlier`)
  const checks = await world.json('doctor')
  assert.match(JSON.stringify(checks), /acme\/app#1/)
  assert.doesNotMatch(JSON.stringify(checks), /acme\/app#2/)
  assert.deepEqual(checks.filter(({ check, status }) => status === 'fail' && /bridge|tab|token|board/.test(check)), [])

  world.configure({ dryRun: true })
  world.start()
  await world.held(ready, 'dry-run')
  await world.held(spent, 'max-attempts', 7)
  await world.cycles()
  assert.deepEqual([world.runCount(), github.requests.filter((request) => request.isMutation)], [0, []])
  world.configure()
  await world.marked(ready, '▶✔')
})

test('explain shows what would start before the daemon has ever run', async (t) => {
  const world = await newWorld(t)
  const [ready, blocked] = [world.github.add(), world.github.add({ blockedBy: [world.github.issue()] })]
  const lines = (await world.json('explain')).map(({ id, gate }) => [id, gate])
  assert.deepEqual(lines, [[ready.task, 'no-daemon'], [blocked.task, 'blocked-by']])
  assert.deepEqual([world.runCount(), glyphs(ready)], [0, ''])
})
