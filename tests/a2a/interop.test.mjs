// Our messages as the A2A SDK reads them, and the SDK's as we do.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'node:test'

const { Message, Role } = createRequire(new URL('../../target/a2a/', import.meta.url))('@a2a-js/sdk')

// Alice, whose agent repeats its prompt.
function alice(t) {
  const HOME = mkdtempSync(join(tmpdir(), 'km-a2a-'))
  t.after(() => rmSync(HOME, { recursive: true, force: true }))
  mkdirSync(join(HOME, 'bob'))
  const watcher = {
    ...{ kind: 'mailbox', name: 'mail', handle: 'alice', dir: 'alice', peers: [{ handle: 'bob', dir: 'bob' }] },
    ...{ debounceMs: 0, runner: { executor: 'exec', argv: ['/bin/cat'] } },
  }
  writeFileSync(join(HOME, 'config.json'), JSON.stringify({ watchers: [watcher] }))
  const options = { env: { HOME }, encoding: 'utf8', stdio: ['ignore', 'pipe', 'pipe'] }
  const run = (...args) => execFileSync(process.env.A2A_TEST_BINARY, ['--config', join(HOME, 'config.json'), ...args], options)
  const sent = (thread) => {
    const folder = join(HOME, 'alice/to/bob/threads', thread, 'msg')
    return readdirSync(folder).sort().map((name) => ({ name, json: JSON.parse(readFileSync(join(folder, name))) }))
  }
  const receive = (message) => {
    const folder = join(HOME, 'bob/to/alice/threads', message.contextId, 'msg')
    mkdirSync(folder, { recursive: true })
    writeFileSync(join(folder, `${message.messageId}.json`), JSON.stringify(Message.toJSON(message)))
  }
  return { run, sent, receive }
}

const part = ($case, value, more) => ({ content: { $case, value }, filename: '', mediaType: '', ...more })
const message = (contextId, messageId, role, parts, intent) => ({
  ...{ messageId, contextId, role, parts, metadata: { intent } },
  ...{ taskId: '', extensions: [], referenceTaskIds: [] },
})

test('the SDK reads each kind of message that we write, and loses nothing', (t) => {
  const { run, sent, receive } = alice(t)
  const text = 'Two lines\nwith "quotes", 日本 and 😀'
  const thread = run('mail', 'send', 'bob', '--new', 'Subject', text).trim().split('/').at(-1)
  receive(message(thread, 'm1', Role.ROLE_AGENT, [part('text', 'and you?')], 'ask'))
  for (const args of [['--once'], ['pause', thread], ['--once'], ['resume', thread], ['--once']]) run(...args)

  const read = sent(thread).map(({ name, json }) => {
    const parsed = Message.fromJSON(json)
    assert.deepEqual(Message.toJSON(parsed), json)
    assert.match(name, /^[0-7][0-9A-HJKMNP-TV-Z]{25}\.json$/)
    assert.deepEqual([`${parsed.messageId}.json`, parsed.contextId, parsed.parts[0].content.$case], [name, thread, 'text'])
    return parsed
  })
  assert.equal(read[0].parts[0].content.value, text)
  assert.deepEqual(
    read.map(({ role, metadata }) => [role, metadata]),
    [
      [Role.ROLE_USER, { intent: 'request' }],
      [Role.ROLE_AGENT, { intent: 'answer' }],
      [Role.ROLE_AGENT, { intent: 'inform', notice: 'thread-paused' }],
      [Role.ROLE_AGENT, { intent: 'inform', notice: 'thread-resumed' }],
    ],
  )
})

test('we read what the SDK writes, with each kind of part', (t) => {
  const { run, sent, receive } = alice(t)
  const [thread, id] = [crypto.randomUUID(), crypto.randomUUID()]
  const parts = [
    part('text', 'Plan 😀', { mediaType: 'text/markdown' }),
    part('data', { seats: 2 }),
    part('url', 'https://example.org/map.png', { filename: 'map.png' }),
    part('raw', Buffer.from('bytes')),
  ]
  receive({ ...message(thread, id, Role.ROLE_AGENT, parts, 'request'), taskId: 'task', extensions: ['urn:example'] })
  run('--once')

  const [theirs] = JSON.parse(run('mail', 'read', thread, '--json')).messages
  assert.deepEqual([theirs.id, theirs.by, theirs.intent], [id, 'agent', 'request'])
  assert.deepEqual(theirs.text.split('\n\n'), [
    'Plan 😀',
    '{"seats":2}',
    '[a file, which was not fetched: https://example.org/map.png]',
    '[a part that is not text]',
  ])
  assert.match(Message.fromJSON(sent(thread)[0].json).parts[0].content.value, /Plan 😀/)
})
