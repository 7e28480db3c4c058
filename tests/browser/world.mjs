// The stand-in for the app, a daemon with a scripted agent, its dashboard, and a page that shows it.

import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'

import { newPage, pressButton, scratchHome, start } from './launch.mjs'

export const DAY = 86_400_000
export const MENTIONS = { kind: 'backlinks', name: 'mentions', target: 'claude', quietMs: 0 }

export async function until(what, holds) {
  for (const began = Date.now(); !(await holds()); await setTimeout(25)) assert(Date.now() - began < 30_000, `waited for ${what}`)
}

export function ulid(last) {
  const digits = [...Date.now().toString(32).padStart(10, '0')]
  return digits.map((digit) => '0123456789ABCDEFGHJKMNPQRSTVWXYZ'[parseInt(digit, 32)]).join('') + last.padStart(16, '0')
}

// `prepare` runs before the daemon first starts. `keys` go into the config.
export async function world(t, keys = {}, { prepare, browser } = {}) {
  const HOME = scratchHome()
  const path = (name) => join(HOME, name)
  const put = (name, value, options) => {
    mkdirSync(dirname(path(name)), { recursive: true })
    writeFileSync(path(name), typeof value === 'string' ? value : JSON.stringify(value), options)
  }

  const app = spawn(process.env.BROWSER_TEST_APP, { stdio: ['pipe', 'pipe', 'inherit'] })
  t.after(() => app.stdin.end())
  const answers = createInterface({ input: app.stdout })[Symbol.asyncIterator]()
  const nextAnswer = async () => JSON.parse((await answers.next()).value)
  const tell = (request) => (app.stdin.write(`${JSON.stringify(request)}\n`), nextAnswer())
  const { url: AGENT_RUNTIME_URL, token } = await nextAnswer()
  await tell({ addPage: 'claude' })
  const notes = await tell({ addPage: 'Notes' })

  const agent = fileURLToPath(new URL('agent.mjs', import.meta.url))
  put('agent', `#!/bin/sh\nexec "${process.execPath}" "${agent}" "${HOME}" "$@"\n`, { mode: 0o700 })
  put('km/agent-token.json', { profiles: { 'agent-dispatch': { token } } })
  put('config.json', { claudeBin: path('agent'), pollIntervalMs: 200, runsPerHour: 1000, watchers: [MENTIONS], ...keys })
  const env = { HOME, PATH: '/usr/bin:/bin', AGENT_RUNTIME_URL, AGENT_RUNTIME_CONFIG_DIR: path('km') }
  const run = (...args) => start(t, ['--config', path('config.json'), ...args], env)
  // A run outlives its daemon.
  t.after(() => readdirSync(path('km/runs')).forEach((id) => put(`km/runs/${id}/stop`, '')))

  const self = {
    path,
    put,
    tell,
    run,
    json: (...args) => run(...args, '--json').json(),
    add: async (content, parentId = notes) => (await tell({ run: { type: 'create-block', parentId, content } })).id,
    mention: (text, parentId) => self.add(`[[claude]] ${text}`, parentId),
    delete: (id) => tell({ run: { type: 'delete-block', id } }),
    block: (id) => tell({ run: { type: 'get-block', id } }),
    reach: (id, status) => until(status, async () => (await self.block(id)).properties['agent:status'] === status),
    prompts: () => (existsSync(path('prompts.jsonl')) ? readFileSync(path('prompts.jsonl'), 'utf8').trim().split('\n') : []),
    addHistory: (watcher, tasks) => tell({ addHistory: { store: path('km/agent-dispatch.db'), watcher, tasks } }),
    addRepository(name) {
      mkdirSync(path(name))
      const git = (...args) => execFileSync('git', args, { cwd: path(name), env: { PATH: process.env.PATH } })
      git('init', '-qb', 'main')
      git('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '-qm', 'Start', '--allow-empty')
    },
    async startDaemon() {
      self.daemon = run()
      await self.daemon.prints(/watching: /)
    },
    async stopDaemon() {
      self.daemon.stop('SIGKILL')
      await self.daemon.exitCode
    },
    card: (name) => self.page.getByRole('region', { name, exact: true }),
    row: (name, hasText) => self.card(name).getByRole('listitem').filter({ hasText }),
    press: (within, name) => pressButton(within.getByRole('button', { name: new RegExp(`^${name}`) })),
    toast: (hasText) => self.page.locator('#toast', { hasText }).textContent(),
    open: (name) => self.page.getByRole('navigation').getByRole('link', { name }).click(),
  }
  await prepare?.(self)
  await self.startDaemon()
  const [[url], page] = await Promise.all([run('dashboard', '--no-open').prints(/http\S+#\w{64}/), newPage(t, browser)])
  await page.goto(url)
  return Object.assign(self, { page, url })
}

// The one by which buttons settle.
export const freezeClock = (page) => page.evaluate(() => void ((now) => (performance.now = () => now))(performance.now()))

// Two presses on one spot, the second when another order is under the pointer. With `isSlow`, the system takes them for
// two single clicks. Each of the page's two guards is left to stop the second press alone, however slow the machine is.
export async function doubleClick(button, { isSlow }) {
  const page = button.page()
  const press = (clickCount) => page.mouse.down({ clickCount }).then(() => page.mouse.up({ clickCount }))
  let spot, order
  await pressButton(button, async () => {
    await page.evaluate(() => delete performance.now)
    await button.click({ trial: true })
    if (isSlow) await freezeClock(page)
    const { x, y, width, height } = await button.boundingBox()
    ;[spot, order] = [[x + width / 2, y + height / 2], await button.getAttribute('data-order')]
    await page.mouse.move(...spot)
    await press(1)
  })
  await page.waitForFunction(([spot, first, isSlow]) => {
    const under = document.elementFromPoint(...spot)
    return under.dataset.order && under.dataset.order !== first && (isSlow || !under.ariaDisabled)
  }, [spot, order, isSlow])
  await press(isSlow ? 1 : 2)
  await page.evaluate(() => delete performance.now)
}
