// Each issue gets a worktree of its own.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'

import { answers, newWorld, ours, waitsFor } from './world.mjs'

test('two issues are worked on at once, and each comment names its branch', async (t) => {
  const world = await newWorld(t)
  const sh = (script) => execFileSync('/bin/sh', ['-ec', script], { cwd: world.home, env: { PATH: '/usr/bin:/bin' } })
  fs.symlinkSync(sh('command -v git').toString().trim(), join(world.bin, 'git'))
  sh('git init -q app; git -C app -c user.name=Ada -c user.email=ada@example.com commit -qm Start --allow-empty')
  world.configure({ runner: { cwd: '~/app', worktree: true, allowedTools: ['Edit'] } })
  const issues = ['Add a footer', '--force $(reboot)'].map((title) => world.github.add({ title }))
  world.plan(...issues.map(() => waitsFor('go', `echo new >file\n${answers('Done.')}`)))
  world.start()
  assert.notEqual((await world.run(0)).cwd, (await world.run(1)).cwd)
  world.open('go')

  for (const [issue, name] of [[issues[0], 'add-a-footer'], [issues[1], 'force-reboot']]) {
    await world.marked(issue, '▶✔')
    const { body } = ours(issue).at(-1)
    assert.match(body, new RegExp(`Branch \`km/\\w+/${name}\`: 0 commits, 1 file changed, \\+1 −0`))
    assert.ok(!body.includes(world.home))
  }
})
