import assert from 'node:assert/strict'
import fs from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'

import { TOKEN } from './github.mjs'
import { VIEWER } from './model.mjs'
import { answers, newWorld, waitsFor } from './world.mjs'

const OTHER_TOKEN = 'ghp_0fSomeb0dyElse'
const CHANGED = /from dispatch-bot to maintainer.*GH_TOKEN.*formerAccounts/
const authors = (issue) => issue.comments.map(({ author }) => author)

// An issue is finished as the usual account. Then the daemon ends, and its next start has another's token.
async function afterChange(t) {
  const world = await newWorld(t)
  const finished = world.github.add()
  world.start()
  await world.marked(finished, '▶✔')
  await world.held(finished, 'last-marker', 6)
  await world.kill()
  world.github.logins[OTHER_TOKEN] = 'maintainer'
  world.env.GH_TOKEN = OTHER_TOKEN
  return { world, finished, fresh: world.github.add() }
}

test('another account holds the board and says so everywhere, until the first is back', async (t) => {
  const { world, finished, fresh } = await afterChange(t)
  const isReported = async () => {
    const line = (await world.json('explain')).find(({ id }) => id === 'acme/projects/7')
    assert.equal(line.gate, 'github-account')
    assert.match(line.reason, CHANGED)
    assert.match((await world.held(fresh, 'github-account')).reason, CHANGED)
    const { status, detail, fix } = (await world.json('doctor')).find(({ check }) => check === 'watcher work')
    assert.match(`${status} ${detail} ${fix}`, new RegExp(`^fail.*${CHANGED.source}`))
  }
  // Whose markers count says nothing of who the daemon may be.
  world.configure({ accounts: [VIEWER, 'maintainer'] })
  await isReported()
  world.start()
  await world.swept(CHANGED)
  await isReported()
  const notices = () => fs.readFileSync(join(world.configDir, 'agent-dispatch-notices.log'), 'utf8').trim().split('\n')
  const notice = JSON.parse(await world.eventually(() => assert.match(notices()[0], CHANGED) ?? notices()[0]))
  assert.deepEqual([notice.kind, notice.watcher], ['account-changed', 'work'])
  assert.match(world.log, new RegExp(`work: the GitHub account has changed ${CHANGED.source}`))
  await isReported()
  assert.deepEqual([notices().length, world.runCount(), authors(fresh)], [1, 1, []])

  await world.kill()
  world.env.GH_TOKEN = TOKEN
  world.github.logins[TOKEN] = VIEWER.toUpperCase()
  world.start()
  await world.eventually(() => assert.equal(fresh.comments.length, 2))
  assert.deepEqual([finished.comments.length, world.runCount()], [2, 2])
})

test('formerAccounts accepts the new account, and finished issues stay finished', async (t) => {
  const { world, finished, fresh } = await afterChange(t)
  const assigned = world.github.add({ assignees: [VIEWER] })
  world.start()
  await world.swept(CHANGED)
  world.configure({ formerAccounts: ['Dispatch-Bot'] })
  await world.eventually(() => assert.deepEqual(authors(fresh), ['maintainer', 'maintainer']))
  await world.held(finished, 'last-marker', 6)
  await world.held(assigned, 'person', 9)
  assert.equal(world.runCount(), 2)

  await world.kill()
  world.env.GH_TOKEN = TOKEN
  world.start()
  await world.swept(/from maintainer to dispatch-bot/)
})

test('each watcher of a board has to accept the new account', async (t) => {
  const { world, fresh } = await afterChange(t)
  fresh.values.Status = 'Backlog'
  world.configure([{ name: 'backlog', statusValue: 'Backlog', formerAccounts: [VIEWER] }, {}])
  world.start()
  await world.eventually(() => assert.equal(fresh.comments.length, 2))
  await world.cycles()
  await world.swept(new RegExp(`"work":.*${CHANGED.source}`))
  assert.equal(world.runCount(), 2)
})

test('an answer is kept while gh has another account, and is posted once it is switched back', async (t) => {
  const world = await newWorld(t)
  const { github } = world
  const issue = github.add()
  const signIn = (token) => {
    fs.writeFileSync(join(world.home, 'next'), token)
    fs.renameSync(join(world.home, 'next'), join(world.home, 'token'))
  }
  fs.writeFileSync(join(world.bin, 'gh'), '#!/bin/sh\ncat "$HOME/token"\n', { mode: 0o755 })
  delete world.env.GH_TOKEN
  signIn(TOKEN)
  world.plan(waitsFor('end', answers('Paid for.')))
  world.start()
  await world.run(0)

  signIn(OTHER_TOKEN)
  github.logins = { [OTHER_TOKEN]: 'maintainer', renewed: VIEWER }
  await world.swept(CHANGED)
  world.open('end')
  await world.eventually(async () => assert.match((await world.json('explain', issue.task))[0].reason, CHANGED))
  assert.deepEqual(authors(issue), [VIEWER])

  signIn('renewed')
  await world.marked(issue, '▶✔')
  assert.match(issue.comments[1].body, /Paid for\./)
  assert.equal(world.runCount(), 1)
})

test('nothing is read or written while GitHub fails to say whose the token is', async (t) => {
  const { world } = await afterChange(t)
  const failure = { body: { data: { viewer: null }, errors: [{ path: ['viewer'], message: 'Try again later' }] } }
  world.github.intercept = ({ name }, execute) => (name === 'Viewer' ? failure : execute())
  world.start()
  await world.swept(/Try again later/)
  assert.equal(world.runCount(), 1)
})
