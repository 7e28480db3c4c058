import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { test } from 'node:test'

import { answers, glyphs, newWorld, waitsFor } from './world.mjs'

test('a run with askFor can ask the owner, gets no tool for the notes, and posts no question', async (t) => {
  const world = await newWorld(t)
  const issue = world.github.add()
  world.configure({ runner: { askFor: ['Bash'] } })
  world.plan(waitsFor('end', answers('Done.')))
  world.start()

  const { argv } = await world.run(0)
  const { command, args } = JSON.parse(argv[argv.indexOf('--mcp-config') + 1]).mcpServers.km
  const server = spawn(command, args, { env: world.env })
  t.after(() => server.kill())
  const lines = createInterface(server.stdout)
  const ask = async (method, params) => {
    server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: method, method, params })}\n`)
    return JSON.parse((await once(lines, 'line'))[0]).result
  }
  await ask('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'test', version: '1' } })
  assert.deepEqual((await ask('tools/list', {})).tools.map(({ name }) => name), ['ask_owner'])

  const call = ask('tools/call', { name: 'ask_owner', arguments: { tool_name: 'Bash', input: { command: 'git push' } } })
  const id = await world.eventually(async () => (await world.json('status')).approvals[0].id)
  await once(spawn(command, ['deny', id], { env: world.env }), 'exit')
  assert.equal(JSON.parse((await call).content[0].text).behavior, 'deny')
  world.open('end')
  await world.eventually(() => assert.equal(glyphs(issue), '▶✔'))
})
