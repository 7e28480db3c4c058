// Starts the browser and our binary for a test `t`, and ends them with it. `run` sets the variables.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const require = createRequire(new URL('../../target/browser/', import.meta.url))
const { chromium } = require('playwright-core')
export const axeSource = require('axe-core').source

// An error in the page's scripts fails the test.
export async function newPage(t, options) {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-first-run',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
    ],
  })
  t.after(() => browser.close())
  const page = await browser.newPage(options)
  return page.on('pageerror', assert.ifError)
}

// Removed last of all, since a daemon that still runs creates its folders again.
export function scratchHome() {
  const home = mkdtempSync(join(tmpdir(), 'km-browser-'))
  process.once('exit', () => rmSync(home, { recursive: true, force: true }))
  return home
}

// Our binary, with `env` as its whole environment.
export function start(t, args, env) {
  const child = spawn(process.env.BROWSER_TEST_BINARY, args, { env })
  const closed = once(child, 'close')
  t.after(() => {
    child.kill()
    child.kill('SIGCONT')
    return closed
  })
  let output = ''
  const streams = [child.stdout, child.stderr]
  for (const stream of streams) stream.setEncoding('utf8').on('data', (text) => (output += text))

  // The first match of `pattern` in what it prints.
  const prints = (pattern) =>
    new Promise((resolve, reject) => {
      const look = () => pattern.test(output) && resolve(output.match(pattern))
      for (const stream of streams) stream.on('data', look)
      look()
      closed.then(() => reject(new Error(`it ended without printing ${pattern}:\n${output}`)), reject)
    })
  const json = () => closed.then(() => JSON.parse(output))
  return { stdin: child.stdin, prints, json, stop: (signal) => child.kill(signal), exitCode: closed.then(([code]) => code) }
}

// As a user would: again, if a refresh moved the button in the moment before the press.
export async function pressButton(button, press = () => button.click()) {
  const takeRefusal = (toast) => toast.textContent.includes('had just moved') && !(toast.textContent = '')
  const toast = button.page().locator('#toast')
  await toast.evaluate(takeRefusal)
  do await press()
  while (await toast.evaluate(takeRefusal))
}
