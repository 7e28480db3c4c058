// A GitHub that hangs, and a watcher that is renamed or disabled while an answer is owed.

import assert from 'node:assert/strict'
import { test } from 'node:test'

import { answers, newWorld, waitsFor } from './world.mjs'

test('an answer whose comment hangs is listed with its reason, and is posted once', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add()
  world.plan(waitsFor('end', answers('Done.')))
  world.start()
  await world.run(0)
  let release
  const released = new Promise((resolve) => (release = resolve))
  world.github.intercept = (request, execute) => (request.isMutation ? released.then(execute) : execute())
  world.open('end')

  const { reason } = await world.held(issue, 'stalled')
  assert.equal(reason, `GitHub at ${world.github.url} has not finished its write within 10 s`)
  assert.deepEqual((await world.json('status')).waiting.map(({ id, gate }) => [id, gate]), [[issue.task, 'stalled']])
  await world.eventually(() => assert.match(world.log, /a write has stalled/))
  release()
  await world.marked(issue, '▶✔')
})

for (const [fate, keys] of Object.entries({ renamed: { name: 'other' }, disabled: { disabled: true } })) {
  test(`a watcher that is ${fate} while no daemon runs still posts its answer`, async (t) => {
    const world = await newWorld(t)
    const issue = world.github.add()
    world.plan(waitsFor('end', answers('Done.')))
    world.start()
    await world.run(0)
    await world.kill()
    world.configure(keys)
    world.open('end')
    world.start()
    await world.marked(issue, '▶✔')
    assert.equal(world.runCount(), 1)
  })
}
