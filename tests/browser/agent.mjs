// Stands in for claude. It does what the `{{…}}` in its request lists, in order, with a comma between steps:
// `wait NAME` until $HOME has that file, `edit BLOCK`, `ask COMMAND`, `write FILE`, `say WORDS` and `fail`.

import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { appendFileSync, existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'
import { setTimeout } from 'node:timers/promises'

const [home, ...args] = process.argv.slice(2)
const prompt = await text(process.stdin)
const session_id = randomUUID()
const emit = (event) => console.log(JSON.stringify({ ...event, session_id }))
appendFileSync(join(home, 'prompts.jsonl'), `${JSON.stringify(prompt)}\n`)
emit({ type: 'system', subtype: 'init', mcp_servers: [{ name: 'km', status: 'connected' }] })

async function callKm(name, input) {
  const { command, args: words, env } = JSON.parse(args[args.indexOf('--mcp-config') + 1]).mcpServers.km
  const server = spawn(command, words, { env: { ...process.env, ...env }, stdio: ['pipe', 'pipe', 'inherit'] })
  const answers = createInterface({ input: server.stdout })[Symbol.asyncIterator]()
  const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  const clientInfo = { name: 'test', version: '1' }
  send({ id: 1, method: 'initialize', params: { protocolVersion: '2025-11-25', capabilities: {}, clientInfo } })
  await answers.next()
  send({ method: 'notifications/initialized' })
  emit({ type: 'assistant', message: { content: [{ type: 'tool_use', name: `mcp__km__${name}`, input }] } })
  send({ id: 2, method: 'tools/call', params: { name, arguments: input } })
  const { result } = JSON.parse((await answers.next()).value)
  server.kill()
  return result.content[0].text
}

let answer = 'Here is the answer.'
const steps = {
  wait: async (name) => {
    while (!existsSync(join(home, name))) await setTimeout(20)
  },
  edit: (id) => callKm('update_block', { id, content: 'Venue: the Old Mill\nSeats: 120' }),
  ask: async (command) => (answer = await callKm('ask_owner', { tool_name: 'Bash', input: { command } })),
  write: (file) => writeFileSync(file, 'a new line\n'),
  say: (words) => (answer = words),
  fail: () => {
    emit({ type: 'assistant', message: { content: [{ type: 'text', text: 'Let me look.' }] } })
    console.error('Error: the contract has no page 7\n    at readPage (contract.js:12)\n    at main (contract.js:40)')
    process.exit(1)
  },
}
for (const step of prompt.match(/The request \(block.*\n.*?\{\{(.*?)\}\}/)?.[1].split(', ') ?? []) {
  const [, verb, rest] = step.match(/(\w+) ?(.*)/)
  await steps[verb](rest)
}
const usage = { input_tokens: 1200, output_tokens: 80 }
emit({ type: 'result', subtype: 'success', is_error: false, result: answer, usage, total_cost_usd: 0.04 })
