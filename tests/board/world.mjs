// For a test `t`: a scratch home with a board watcher, its GitHub and fake agents. All end with the test.

import assert from 'node:assert/strict'
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'

import { GitHub, TOKEN } from './github.mjs'
import { VIEWER } from './model.mjs'

const BINARY = process.env.BOARD_TEST_BINARY
const inTests = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url))
const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`

// Scripts for tests/e2e/harness/fake-agent.sh.
export const answers = (text) => `start\nanswer ${quoted(JSON.stringify(text))}\n`
export const crashes = (message) => `start\ncrash ${quoted(message)}\n`
export const waitsFor = (gate, script) => `gate ${gate}\n${script}`
export function hitsLimit(resetsInS) {
  const recorded = fs.readFileSync(inTests('fixtures/transcripts/claude-429-usage-limit.jsonl'), 'utf8')
  return `printf %s ${quoted(recorded.replaceAll('1798173729', Math.ceil(Date.now() / 1000) + resetsInS))}\nexit 1\n`
}

// The first character of each comment by the token's account.
export const glyphs = (issue) => ours(issue).map(({ body }) => [...body][0]).join('')
export const ours = (issue) => issue.comments.filter(({ author }) => author === VIEWER)
export const runOf = ({ body }) => /<!-- km-agent-dispatch run (\w{26}) -->$/.exec(body)?.[1]

// With `github`, it is a second machine beside the world that has that.
export async function newWorld(t, github) {
  const world = new World(github ?? (await new GitHub().listen()))
  t.after(() => world.end())
  return world
}

class World {
  home = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'km-board-')))
  configDir = join(this.home, '.config/knowledge-medium')
  agents = join(this.home, 'agents')
  bin = join(this.home, 'bin')
  env = { HOME: this.home, PATH: this.bin, GH_TOKEN: TOKEN, RUST_LOG: 'km_agent_dispatch=trace' }
  log = ''
  #daemon

  constructor(github) {
    this.github = github
    for (const dir of [this.configDir, this.agents, this.bin]) fs.mkdirSync(dir, { recursive: true })
    // Only these are on PATH, so that no real `gh` or `claude` is.
    for (const name of ['sh', 'cat', 'env', 'mkdir', 'sleep']) {
      const found = ['/bin', '/usr/bin'].map((dir) => join(dir, name)).find(fs.existsSync)
      fs.symlinkSync(found, join(this.bin, name))
    }
    fs.symlinkSync(inTests('e2e/harness/fake-agent.sh'), join(this.bin, 'claude'))
    // Any call meant for a bridge comes to the test's own server, which counts it as a fault.
    this.env.AGENT_RUNTIME_URL = new URL(github.url).origin
    this.configure()
  }

  // `watchers` is the keys of one watcher, or a list of such.
  configure(watchers = {}, top = {}) {
    const board = { kind: 'board', name: 'work', owner: 'acme', project: 7, pollIntervalMs: 200, apiUrl: this.github.url }
    const config = { runsPerHour: 1000, ...top, watchers: [watchers].flat().map((keys) => ({ ...board, ...keys })) }
    fs.writeFileSync(join(this.configDir, 'agent-dispatch.json'), JSON.stringify(config))
  }

  start() {
    this.#daemon = spawn(BINARY, [], { env: this.env, cwd: this.home })
    this.closed = once(this.#daemon, 'exit')
    for (const stream of [this.#daemon.stdout, this.#daemon.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => (this.log += text))
    }
  }

  async kill() {
    this.#daemon?.kill('SIGKILL')
    await this.closed
  }

  async end() {
    await this.kill()
    this.github.close()
    const faults = new Set(this.github.faults.splice(0))
    // A fake agent that still waits ends once its folder is gone. Until then its supervisor may add a file.
    await this.eventually(() => fs.rmSync(this.home, { recursive: true, force: true }))
    assert.deepEqual([...faults], [])
  }

  // Runs a command to its end.
  command(...args) {
    return new Promise((resolve) =>
      execFile(BINARY, args, { env: this.env, cwd: this.home }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, stdout, stderr }),
      ),
    )
  }

  async json(...args) {
    const { stdout, stderr } = await this.command(...args, '--json')
    assert.ok(stdout, `${args.join(' ')} printed only: ${stderr}`)
    return JSON.parse(stdout)
  }

  // Waits until `check` does not throw, and gives its value.
  async eventually(check) {
    for (const deadline = Date.now() + 30_000; ; await setTimeout(40)) {
      try {
        return await check()
      } catch (error) {
        if (Date.now() < deadline && this.github.faults.length === 0) continue
        throw new Error(`${error.message}\n${this.github.faults[0] ?? ''}\n${this.log.slice(-2000)}`, { cause: error })
      }
    }
  }

  marked(issue, expected) {
    return this.eventually(() => assert.equal(glyphs(issue), expected, `#${issue.number} has ${glyphs(issue)}`))
  }

  // The line of `explain ID`, once it names that gate.
  held(issue, gate, number = null) {
    return this.eventually(async () => {
      const [line] = await this.json('explain', issue.task)
      assert.deepEqual([line.id, line.gate, line.number], [issue.task, gate, number])
      return line
    })
  }

  // The board's entry in `status`, once it matches.
  swept(pattern) {
    return this.eventually(async () => {
      const { sweeps } = await this.json('status')
      assert.match(JSON.stringify(sweeps.filter(({ source }) => source === 'board')), pattern)
    })
  }

  // Waits until the board has been read, and acted on, twice more.
  async cycles() {
    const reads = () => this.github.requests.filter(({ name, variables }) => name === 'Board' && !variables.after)
    const before = reads().length
    await this.eventually(() => assert.ok(reads().length >= before + 3, 'the board is not being read'))
  }

  // Run N, from 0, follows script N. One with no script says "answer N".
  plan(...scripts) {
    scripts.forEach((script, number) => fs.writeFileSync(join(this.agents, `script-${number}`), script))
  }

  open(gate) {
    fs.writeFileSync(join(this.agents, `gate-${gate}`), '')
  }

  runCount() {
    return fs.readdirSync(this.agents).filter((name) => name.startsWith('run-')).length
  }

  // How run N was started, once it has been.
  run(number) {
    const read = (name) => fs.readFileSync(join(this.agents, `run-${number}`, name), 'utf8')
    return this.eventually(() => {
      read('recorded')
      return { prompt: read('prompt'), env: read('env'), argv: read('argv').split('\0'), cwd: read('cwd').trim(), pid: Number(read('pid')) }
    })
  }
}
