import assert from 'node:assert/strict'
import { test } from 'node:test'

import { lacksEtcd as skip, startEtcd } from '../etcd.mjs'
import { answers, crashes, glyphs, newWorld, waitsFor } from './world.mjs'

// Two machines, of which the first has joined, and a function that has the second join.
async function fleet(t) {
  const { url } = await startEtcd(t)
  const laptop = await newWorld(t)
  const desktop = await newWorld(t, laptop.github)
  const start = async (world, name) => {
    world.configure({}, { fleet: { endpoints: [url], name, leaseMs: 3000 } })
    world.start()
    await world.eventually(async () => assert.ok((await world.json('status')).fleet.connected))
  }
  await start(laptop, 'laptop')
  return [laptop, desktop, () => start(desktop, 'desktop')]
}

test('two machines of a fleet run each issue once, and a failed one once more', { skip }, async (t) => {
  const [laptop, desktop, startDesktop] = await fleet(t)
  await startDesktop()
  for (const world of [laptop, desktop]) world.plan(crashes('it broke'))
  const issues = Array.from({ length: 10 }, () => laptop.github.add())
  await laptop.eventually(() => issues.forEach((issue) => assert.match(glyphs(issue), /^(▶[✘🪫])*▶✔$/u)))
  await laptop.cycles()
  const failures = [laptop, desktop].filter((world) => world.runCount() > 0).length
  assert.equal(laptop.runCount() + desktop.runCount(), issues.length + failures)
  assert.equal(issues.flatMap((issue) => issue.comments).length, 2 * (issues.length + failures))
  await desktop.kill()
})

test('`retry` takes an issue over from a machine that is away, whose answer is posted too', { skip }, async (t) => {
  const [laptop, desktop, startDesktop] = await fleet(t)
  laptop.plan(waitsFor('go', answers('Late.')))
  const issue = laptop.github.add()
  await laptop.run(0)
  await laptop.kill()
  await startDesktop()
  await desktop.eventually(async () => assert.match((await desktop.held(issue, 'elsewhere')).reason, /last heard/))
  assert.equal((await desktop.command('retry', issue.task)).code, 0)
  await desktop.marked(issue, '▶✘▶✔')
  laptop.open('go')
  laptop.start()
  await laptop.marked(issue, '▶✘▶✔✔')
  await desktop.kill()
})
