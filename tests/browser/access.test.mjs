// Every view, with work in every state: on a desktop and a phone, in light and dark.
// With SCREENSHOTS set to a folder, it leaves a picture of each there.

import assert from 'node:assert/strict'
import { test } from 'node:test'

import { axeSource } from './launch.mjs'
import { DAY, MENTIONS, until, world } from './world.mjs'

const SIZES = { desktop: { width: 1280, height: 900 }, narrow: { width: 320, height: 640 }, phone: { width: 375, height: 740 } }
const MIN_TARGET_PX = 44

test('every view is accessible and fits', async (t) => {
  const prepare = async ({ addRepository, addHistory }) => {
    addRepository('site')
    const task = (_, n) => [((n * n) % 9) * DAY + n * 60_000, `sum up meeting ${n}`, n % 9 ? null : 'it timed out after 10 minutes']
    await addHistory('mentions', Array.from({ length: 60 }, task))
  }
  const runner = { askFor: ['Bash'], cwd: '~/site', worktree: true }
  const briefing = { kind: 'schedule', name: 'briefing', cron: '0 7 1 1,7 *', prompt: 'Plan the half year.' }
  const w = await world(t, { maxConcurrent: 1, watchers: [{ ...MENTIONS, runner }, briefing] }, { prepare })
  const { page } = w
  const venue = await w.add('Venue: not chosen\nSeats: 120')
  const failed = await w.mention(`book the venue {{ask curl example.com, edit ${venue}, write booking.txt, fail}}`)
  await w.press(w.card('For your approval'), 'Approve')
  await w.reach(failed, 'error')
  await w.run('pause', failed).exitCode
  await w.mention('publish the site {{ask npm run deploy -- --to production}}')
  await w.row('For your approval', 'publish').waitFor()
  for (let n = 0; n < 230; n++) await w.mention(`tag note ${n}`)
  await until('all to wait', async () => (await w.json('status')).waitingCount === 230)

  const views = {
    overview: [() => w.open('Overview'), () => w.row('Finished', 'Retry').first()],
    transcript: [() => page.getByRole('link', { name: 'book the venue' }).click(), () => w.card('Changes').getByRole('button')],
    history: [() => page.goBack().then(() => w.open('History')), () => page.getByText('Page 1 of 3')],
    approvals: [() => w.open('Approvals'), () => w.row('Past decisions', 'Approved')],
    worktrees: [() => w.open('Worktrees'), () => w.row('Worktrees', 'Uncommitted')],
  }
  await page.evaluate(axeSource)
  const check = async (name) => {
    for (const [size, viewport] of Object.entries(SIZES)) {
      for (const colorScheme of size === 'narrow' ? ['light'] : ['light', 'dark']) {
        const where = `${name}-${size}-${colorScheme}`
        await page.setViewportSize(viewport)
        await page.emulateMedia({ colorScheme })
        if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${where}.png`, fullPage: name !== 'transcript' })
        const { violations, passes } = await page.evaluate(() => axe.run({ rules: { 'target-size': { enabled: true } } }))
        assert.deepEqual(violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`)), [], where)
        assert(passes.some(({ id }) => id === 'color-contrast'))
        assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${where} scrolls sideways`)
        assert.equal(await page.locator('[title]').count(), 0, `${where} has something that only a mouse can read`)
      }
    }
    const isSmall = (all, min) => all.filter((one) => one.offsetHeight > 0 && one.offsetHeight < min).map((one) => one.outerHTML)
    assert.deepEqual(await page.locator('button, input, select, summary, a:not(.facts a)').evaluateAll(isSmall, MIN_TARGET_PX), [], name)
  }
  for (const [name, [open, content]] of Object.entries(views)) {
    await t.test(name, async () => {
      await open()
      await content().waitFor()
      await check(name)
    })
  }

  await t.test('a full waiting list stays short until it is asked for more', async () => {
    await page.setViewportSize(SIZES.desktop)
    await w.open('Overview')
    assert((await w.card('Waiting').boundingBox()).height < SIZES.desktop.height)
    await w.press(w.card('Waiting'), 'Show 20 more')
    assert.equal(await w.row('Waiting').count(), 25)
    await w.press(w.card('Waiting'), 'Show fewer')
  })

  await t.test('without word from the daemon', async () => {
    w.daemon.stop('SIGSTOP')
    await page.getByText('The daemon does not answer.').waitFor()
    await check('frozen')
  })
})
