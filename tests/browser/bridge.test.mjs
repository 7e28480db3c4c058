import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { test } from 'node:test'

import { newPage, scratchHome, start } from './launch.mjs'

const token = 'ab'.repeat(32)

// An empty page, on a loopback origin that is not the bridge's.
async function serveApp(t) {
  const server = createServer((_, response) => response.setHeader('content-type', 'text/html').end('<p>App'))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  return `http://localhost:${server.address().port}/`
}

async function startBridge(t) {
  const HOME = scratchHome()
  const bridge = start(t, ['bridge'], { HOME, AGENT_RUNTIME_PORT: '0' })
  const [, url] = await bridge.prints(/listens at (\S+) /)
  return { HOME, url }
}

// Runs in the page. Like the app, it knows the bridge from the pairing link alone.
async function register(token) {
  const link = new URLSearchParams(location.hash.slice(2))
  const headers = {
    'content-type': 'application/json',
    'x-agent-runtime-secret': link.get('agent-runtime-secret'),
    'x-agent-runtime-client-id': 'tab',
  }
  globalThis.call = async (path, body) => {
    const options = { headers, method: body ? 'POST' : 'GET', body: JSON.stringify(body) }
    return (await fetch(`${link.get('agent-runtime-url')}/runtime/${path}`, options)).json()
  }
  const audience = { userId: 'user', workspaceId: 'notes' }
  return call('clients/tab', { audience, tokens: [{ token, scope: 'read-write', ...audience }] })
}

// Runs in the page.
async function serveOneCommand() {
  const { commandId, type } = await call('commands/next?clientId=tab')
  return call(`commands/${commandId}/result`, { ok: true, value: { type, origin: location.origin } })
}

test('a page on another origin pairs with the bridge and serves a command', async (t) => {
  const [app, { HOME, url }, page] = [await serveApp(t), await startBridge(t), await newPage(t)]
  const connect = start(t, ['connect'], { HOME, AGENT_RUNTIME_URL: url, AGENT_RUNTIME_APP_URL: app })
  const [link] = await connect.prints(/http\S+open-tokens=1/)
  await page.goto(link)
  assert.deepEqual(await page.evaluate(register, token), { ok: true })
  connect.stdin.end(`${token}\n`)
  assert.equal(await connect.exitCode, 0)

  const served = page.evaluate(serveOneCommand)
  const headers = { authorization: `Bearer ${token}` }
  const accepted = await fetch(`${url}/runtime/commands`, { method: 'POST', headers, body: '{"type":"ping"}' })
  const { id } = await accepted.json()
  const record = await (await fetch(`${url}/runtime/commands/${id}?waitMs=60000`, { headers })).json()
  assert.deepEqual(record.result, { ok: true, value: { type: 'ping', origin: new URL(app).origin } })
  assert.deepEqual(await served, { ok: true })
})

test('a sandboxed frame, whose origin is null, cannot read what its page can', async (t) => {
  const [app, { url }, page] = [await serveApp(t), await startBridge(t), await newPage(t)]
  await page.goto(app)
  await page.setContent('<iframe sandbox="allow-scripts" srcdoc="<p>Frame"></iframe>')
  const health = (url) => fetch(`${url}/health`).then(({ status }) => status, ({ name }) => name)
  assert.equal(await page.evaluate(health, url), 200)
  assert.equal(await page.frames()[1].evaluate(health, url), 'TypeError')
})
