import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { test } from 'node:test'

import { crashes, glyphs, newWorld } from './world.mjs'

const skip = spawnSync('etcd', ['--version']).error && 'etcd is not on PATH'

async function freeUrl() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const url = `http://127.0.0.1:${server.address().port}`
  await once(server.close(), 'close')
  return url
}

test('two machines of a fleet run each issue once, and a failed one once more', { skip }, async (t) => {
  const [url, peer] = [await freeUrl(), await freeUrl()]
  let etcd
  t.after(() => etcd.kill('SIGKILL'))
  const laptop = await newWorld(t)
  const desktop = await newWorld(t, laptop.github)
  const flags = {
    'data-dir': join(laptop.home, 'etcd'),
    'listen-client-urls': url,
    'advertise-client-urls': url,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `default=${peer}`,
  }
  etcd = spawn('etcd', Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`), { stdio: 'ignore' })
  for (const [name, world] of Object.entries({ laptop, desktop })) {
    world.configure({}, { fleet: { endpoints: [url], name } })
    world.plan(crashes('it broke'))
    world.start()
    await world.eventually(async () => assert.ok((await world.json('status')).fleet.connected))
  }

  const issues = Array.from({ length: 10 }, () => laptop.github.add())
  await laptop.eventually(() => issues.forEach((issue) => assert.match(glyphs(issue), /^(▶[✘🪫])*▶✔$/u)))
  await laptop.cycles()
  const failures = [laptop, desktop].filter((world) => world.runCount() > 0).length
  assert.equal(laptop.runCount() + desktop.runCount(), issues.length + failures)
  assert.equal(issues.flatMap((issue) => issue.comments).length, 2 * (issues.length + failures))
  await desktop.kill()
})
