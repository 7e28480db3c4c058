import assert from 'node:assert/strict'
import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'

import { newPage, pressButton, scratchHome, start } from './launch.mjs'
import { ulid } from './world.mjs'

// Alice's daemon and its dashboard, after `prepare` has been given a way to put JSON files in her home.
async function alice(t, argv, prepare) {
  const HOME = scratchHome()
  const put = (path, value) => {
    mkdirSync(dirname(join(HOME, path)), { recursive: true })
    writeFileSync(join(HOME, path), JSON.stringify(value))
  }
  const peers = [{ handle: 'bob', dir: 'bob' }]
  const runner = { executor: 'exec', argv }
  put('config.json', { watchers: [{ kind: 'mailbox', name: 'mail', handle: 'alice', dir: 'alice', peers, runner, debounceMs: 0 }] })
  mkdirSync(join(HOME, 'bob'))
  prepare(put)

  const run = (...args) => start(t, ['--config', join(HOME, 'config.json'), ...args], { HOME })
  await run().prints(/watching: mail/)
  const [[url], page] = await Promise.all([run('dashboard', '--no-open').prints(/http\S+#\w{64}/), newPage(t)])
  await page.goto(url)
  return { page, put, run, rows: (name) => page.getByRole('region', { name }).getByRole('listitem') }
}

test('requests for approval are shown as text, and decided', async (t) => {
  const texts = { Approve: 'Pay <b>200 EUR</b>', Deny: 'Share the address' }
  const { page, run, rows } = await alice(t, ['/bin/cat'], (put) => {
    for (const [n, text] of Object.values(texts).entries()) {
      put(`.config/knowledge-medium/agent-dispatch-mail/_approvals/${ulid(String(n))}.json`, { thread: 'alice/bob/trip', text })
    }
  })
  for (const [name, hasText] of Object.entries(texts)) {
    await pressButton(rows('For your approval').filter({ hasText }).getByRole('button', { name }))
  }
  await rows('Finished').filter({ hasText: 'Done' }).nth(1).waitFor()
  assert.equal(await rows('For your approval').count(), 0)
  await run('mail', 'read', 'trip').prints(/200 EUR[^]*has approved it[^]*the address[^]*has denied it/)
  await page.getByRole('link', { name: 'Approvals' }).click()
  for (const [state, hasText] of [['Approved', texts.Approve], ['Denied', texts.Deny]]) {
    await rows('Past decisions').filter({ hasText }).getByText(state).waitFor()
  }
})

test("mail has its subject, a peer's pause is shown, and a failed run's text is not called its answer", async (t) => {
  const fromBob = (put, metadata) => {
    const messageId = ulid('0')
    put('bob/to/alice/threads/trip/meta.json', { v: 1, threadId: 'trip', subject: 'Our trip' })
    put(`bob/to/alice/threads/trip/msg/${messageId}.json`, { messageId, contextId: 'trip', parts: [{ text: 'Hello' }], metadata })
  }
  const { page, put, rows } = await alice(t, ['/bin/sh', '-c', 'echo half; exit 1'], (put) => fromBob(put, { intent: 'request' }))
  await rows('Finished').getByRole('link', { name: 'bob: Our trip' }).click()
  await page.getByText('Partial answer', { exact: true }).waitFor()
  assert.equal((await page.locator('p.answer').textContent()).trim(), 'half')
  await page.keyboard.press('Escape')

  fromBob(put, { intent: 'inform', notice: 'thread-paused' })
  await rows('Paused').filter({ hasText: 'bob: Our trip' }).getByText('By the peer').waitFor()
  assert.equal(await rows('Paused').getByRole('button').count(), 0)
})
