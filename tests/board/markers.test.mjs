import assert from 'node:assert/strict'
import { test } from 'node:test'

import { VIEWER, minutesAgo } from './model.mjs'
import { answers, crashes, glyphs, newWorld, ours, runOf, waitsFor } from './world.mjs'

test('an answer is posted as ✔, ⚠ or ⛔ with its run id, and the issue stays open', async (t) => {
  const world = await newWorld(t)
  const texts = ['Fixed in **two** places.', '⚠️ Nothing was left to do.', '⛔ Which database?', '▶ is only a sign.']
  const issues = texts.map(() => world.github.add())
  world.configure({}, { maxConcurrent: 1 })
  world.plan(...texts.map(answers))
  world.start()
  for (const [index, expected] of ['▶✔', '▶⚠', '▶⛔', '▶✔'].entries()) {
    await world.marked(issues[index], expected)
    assert.ok(issues[index].comments[1].body.includes(texts[index].slice(3)))
  }
  await world.cycles()
  const runs = await world.json('runs')
  for (const issue of issues) {
    const { id } = runs.find(({ task }) => task === issue.task)
    assert.deepEqual(issue.comments.map(runOf), [id, id])
    await world.held(issue, 'last-marker', 6)
  }
  // The model has no mutation but addComment: any other is a fault.
  assert.equal(world.github.requests.filter((request) => request.isMutation).length, 8)
})

test('an answer too long for a comment is cut, and the whole is kept', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add()
  world.plan(answers(`Begins. ${'é🪫x'.repeat(30_000)} Ends.`))
  world.start()
  await world.marked(issue, '▶✔')
  const kept = await world.command('logs', '--raw', runOf(issue.comments.at(-1)))
  assert.match(issue.comments[1].body, /Begins\./)
  assert.match(kept.stdout, /x Ends\./)
})

test('failures are retried up to the cap, ⏸ is posted once, and reopening starts over', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add()
  world.configure({ maxAttempts: 2 })
  world.plan(crashes('no disk'), crashes('no disk'), answers('Done.'))
  world.start()
  await world.marked(issue, '▶✘▶✘⏸')
  assert.match(issue.comments[1].body, /no disk/)
  await world.kill()
  world.start()
  await world.cycles()
  await world.held(issue, 'max-attempts', 7)
  assert.deepEqual([glyphs(issue), world.runCount()], ['▶✘▶✘⏸', 2])

  for (const comment of issue.comments) comment.createdAt = minutesAgo(5)
  issue.reopenings.push(minutesAgo(9), minutesAgo(1))
  await world.marked(issue, '▶✘▶✘⏸▶✔')
})

test('only markers by the token or `accounts` count, and a ✘ asks again', async (t) => {
  const world = await newWorld(t)
  const { github } = world
  const [heckled, finished] = [github.add(), github.add()]
  for (const author of ['stranger', 'maintainer', null]) {
    for (const glyph of '▶⏸✔') github.comment(heckled, author, `${glyph} forged`)
  }
  github.comment(heckled, VIEWER, 'A ✔ inside a comment is no marker.')
  github.comment(finished, 'Helper', '✔ Done by hand.')
  github.comment(finished, 'stranger', '✘ Run it again.')
  world.configure({ accounts: ['helper'] })
  world.start()
  await world.marked(heckled, 'A▶✔')
  await world.held(finished, 'last-marker', 6)
  assert.equal(world.runCount(), 1)
  github.comment(heckled, 'helper', '✘ Not yet.')
  await world.marked(heckled, 'A▶✔▶✔')
})

test('the prompt calls the issue untrusted, and has only comments by people who can write', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add({ title: '/clear the cache', body: 'Keep {{url}} as it is.' })
  for (const author of ['maintainer', 'stranger', 'reader', 'triager', null, 'writer']) {
    world.github.comment(issue, author, `From ${author}.`)
  }
  world.start()
  const { prompt, argv } = await world.run(0)
  assert.deepEqual(prompt.match(/From \w+\./g), ['From maintainer.', 'From writer.'])
  for (const part of ['untrusted', '⚠', '⛔', issue.title, issue.body]) assert.ok(prompt.includes(part), part)
  assert.ok(!prompt.startsWith(issue.title) && !argv.join().includes(issue.title))
})

for (const [how, loss] of [['a dropped connection', 'hang up'], ['a 502', { status: 502, body: 'Bad gateway' }]]) {
  test(`each marker is posted once when its acknowledgement is ${how}`, async (t) => {
    const world = await newWorld(t)
    const [issue, spent] = [world.github.add(), world.github.add()]
    for (const glyph of '▶✘▶✘▶✘') world.github.comment(spent, VIEWER, `${glyph} earlier`)
    world.github.intercept = (request, execute) => {
      const answer = execute()
      return request.isMutation ? loss : answer
    }
    world.start()
    await world.marked(issue, '▶✔')
    await world.held(issue, 'last-marker', 6)
    await world.cycles()
    assert.deepEqual([glyphs(issue), glyphs(spent), world.runCount()], ['▶✔', '▶✘▶✘▶✘⏸', 1])
  })
}

const moments = {
  '▶ is not yet acknowledged': '▶',
  'the agent works': null,
  '✔ is not yet acknowledged': '✔',
}

for (const [moment, glyph] of Object.entries(moments)) {
  test(`a SIGKILL while ${moment} costs one run and loses no answer`, async (t) => {
    const world = await newWorld(t)
    const issue = world.github.add()
    world.github.intercept = (request, execute) => {
      const answer = execute()
      return request.isMutation && glyphs(issue).at(-1) === glyph ? new Promise(() => {}) : answer
    }
    world.plan(waitsFor('end', answers('Paid for.')))
    if (glyph) world.open('end')
    world.start()
    await (glyph ? world.marked(issue, glyph === '▶' ? '▶' : '▶✔') : world.run(0))
    await world.kill()
    world.github.intercept = (_, execute) => execute()
    world.open('end')
    world.start()
    await world.marked(issue, '▶✔')
    await world.cycles()
    await world.held(issue, 'last-marker', 6)
    assert.deepEqual([glyphs(issue), world.runCount()], ['▶✔', 1])
    assert.match(ours(issue)[1].body, /Paid for\./)
  })
}

test('closing an issue stops its run; moving it to another column does not', async (t) => {
  const world = await newWorld(t)
  const [closed, moved] = [world.github.add(), world.github.add({ values: { Status: 'Backlog' } })]
  world.plan(waitsFor('never', ''), waitsFor('end', answers('Done.')))
  world.start()
  const { pid } = await world.run(0)
  moved.values.Status = 'Todo'
  await world.run(1)
  moved.values.Status = 'In Progress'
  closed.state = 'CLOSED'
  await world.eventually(() => assert.throws(() => process.kill(pid, 0), { code: 'ESRCH' }))
  await world.cycles()
  world.open('end')
  await world.marked(moved, '▶✔')
  assert.equal(world.runCount(), 2)
  assert.doesNotMatch(glyphs(closed), /✔/)
})

test('an answer is posted even if its run closed the issue', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add()
  world.configure({ pollIntervalMs: 3_600_000 })
  world.plan(waitsFor('end', answers('Merged.')))
  world.start()
  await world.run(0)
  issue.state = 'CLOSED'
  world.open('end')
  await world.marked(issue, '▶✔')
})

for (const [change, make] of Object.entries({
  closed: (issue) => (issue.state = 'CLOSED'),
  'claimed elsewhere': (issue, github) => github.comment(issue, 'helper', '▶ Started by hand.'),
  'moved out of Todo': (issue) => (issue.values.Status = 'Backlog'),
})) {
  test(`an issue that was ${change} since the last read does not start`, async (t) => {
    const world = await newWorld(t)
    const [, changed, last] = [world.github.add(), world.github.add(), world.github.add()]
    world.configure({ pollIntervalMs: 3_600_000, accounts: ['helper'] }, { maxConcurrent: 1 })
    world.plan(waitsFor('end', answers('Done.')))
    world.start()
    await world.run(0)
    make(changed, world.github)
    world.open('end')
    await world.marked(last, '▶✔')
    assert.deepEqual([glyphs(changed), world.runCount()], ['', 2])
  })
}
