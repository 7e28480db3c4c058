// The page says what is so, and says when it does not know.

import assert from 'node:assert/strict'
import { existsSync, readFileSync } from 'node:fs'
import { test } from 'node:test'

import { lacksEtcd, startEtcd } from '../etcd.mjs'
import { pressButton } from './launch.mjs'
import { MENTIONS, until, world } from './world.mjs'

test('nothing is green while the daemon is frozen, or stopped with a broken config', async (t) => {
  const w = await world(t)
  await w.mention('a long one {{wait never}}')
  const healthy = w.page.locator('.dot.good, .dot.live')
  const isAllWell = () => until('all to be well', async () => (await healthy.count()) >= 6)
  const says = async (text) => {
    await w.page.getByRole('alert').getByText(text).waitFor()
    assert.equal(await healthy.count(), 0)
    assert(await w.row('Running').getByRole('button', { name: 'Cancel' }).isDisabled())
  }
  await isAllWell()

  w.daemon.stop('SIGSTOP')
  await says('The daemon does not answer.')
  await pressButton(w.page.getByRole('switch', { checked: false }))
  await pressButton(w.page.getByRole('switch', { checked: true }))
  await w.page.getByRole('switch', { checked: false }).waitFor()
  w.daemon.stop('SIGCONT')
  await isAllWell()

  w.put('config.json', '{')
  await w.stopDaemon()
  await says('The daemon is not running, and its config has an error.')
  await w.row('Health', 'not running').waitFor()
})

test('a silent daemon leaves no run or result on show in the place of another, and an order says that it is pending', async (t) => {
  const w = await world(t)
  for (const name of ['alpha', 'beta']) await w.reach(await w.mention(name), 'done')
  await w.open('History')
  await w.page.getByRole('link', { name: 'alpha' }).click()
  await w.card('Answer').waitFor()
  await w.page.goBack()
  await w.page.route('**/api/orders', (route) => (w.daemon.stop('SIGSTOP'), route.continue()))
  await w.press(w.page, 'Pause all')
  await w.toast('No answer yet')
  await w.page.getByRole('alert').getByText('The daemon does not answer.').waitFor()

  await w.page.getByRole('link', { name: 'beta' }).click()
  await w.page.getByRole('dialog').getByText('cannot be shown until the daemon answers').waitFor()
  await w.page.goBack()
  await w.page.getByLabel('Search').fill('beta')
  await w.card('History').getByText('cannot be shown until the daemon answers').waitFor()
  // Its first try fails, and it tries again by itself.
  await w.page.route('**/api/history*', (route) => route.abort(), { times: 1 })
  w.daemon.stop('SIGCONT')
  await w.page.getByText('Everything is paused.').waitFor()
  await w.page.getByText('1 result').waitFor()
})

test('a page that has been hidden for long shows nothing as healthy until it has news', async (t) => {
  const w = await world(t)
  await w.page.locator('.dot.good').first().waitFor()
  await w.page.route('**/api/live', () => {})
  await w.page.waitForRequest('**/api/live')
  const green = await w.page.evaluate(() => {
    const later = Date.now() + 3_600_000
    Date.now = () => later
    document.dispatchEvent(new Event('visibilitychange'))
    return document.querySelectorAll('.dot.good').length
  })
  assert.equal(green, 0)
})

test('a run whose block is deleted is undelivered, also once its answer is discarded', async (t) => {
  const w = await world(t)
  const [answered, stopped] = [await w.mention('answered {{wait go}}'), await w.mention('stopped {{wait never}}')]
  await until('both to start', () => w.prompts().length === 2)
  await w.delete(stopped)
  await w.row('Finished', 'deleted before there was a reply').getByText('Undelivered').waitFor()

  // No sweep may see the deletion before the run has answered.
  const [{ run }] = (await w.json('status')).running
  w.daemon.stop('SIGSTOP')
  await w.delete(answered)
  w.put('go', '')
  await until('its end', () => existsSync(w.path(`km/runs/${run}/exit.json`)))
  w.daemon.stop('SIGCONT')
  await w.row('Finished', 'kept until you restore').getByText('Undelivered').waitFor()

  w.page.once('dialog', (question) => question.accept())
  await w.press(w.row('Waiting', 'answered'), 'Discard')
  await w.row('Finished', 'you discarded').getByText('Undelivered').waitFor()
  assert.equal(await w.card('Finished').getByText('Done').count(), 0)
})

test("the kill switch's page turns the switch on, which says why it cannot be lifted", async (t) => {
  const w = await world(t)
  const page = await w.tell({ addPage: 'DISPATCH: OFF' })
  const button = w.page.getByRole('switch', { checked: true })
  await button.waitFor()
  assert.match(await w.page.getByRole('alert').textContent(), /page is named "DISPATCH: OFF"\. It cannot be lifted here/)
  await button.click({ force: true })
  await w.toast('It cannot be lifted here')
  await w.delete(page)
  await w.page.getByRole('switch', { checked: false }).waitFor()
})

test('a failed run shows its standard error, and Back closes it', async (t) => {
  const w = await world(t)
  await w.mention('read the contract {{fail}}')
  const link = w.row('Finished', 'Failed').getByRole('link', { name: 'read the contract' })
  const dialog = w.page.getByRole('dialog')
  await link.click()
  assert.match(await w.card('Standard error').locator('pre').textContent(), /no page 7\n +at readPage .*\n +at main /)
  await w.page.goBack()
  await dialog.waitFor({ state: 'hidden' })
  assert(await link.evaluate((link) => link === document.activeElement))

  await w.page.goForward()
  await w.page.reload()
  await w.card('Standard error').waitFor()
  await w.page.keyboard.press('Escape')
  await w.page.waitForURL((url) => url.search === '')
  assert(await dialog.isHidden())
})

test('a run that ends while the daemon is down has its true length, and cannot be cancelled', async (t) => {
  const w = await world(t)
  const id = await w.mention('a quick one {{wait go}}')
  await until('its start', () => w.prompts().length === 1)
  const [{ run }] = (await w.json('status')).running
  await w.stopDaemon()
  w.put('go', '')
  const row = w.row('Running', 'It has ended')
  const [took] = (await row.textContent()).match(/took \d+s/)
  assert.equal(await row.getByRole('button', { name: 'Cancel' }).count(), 0)
  await w.row('Finished', took).getByText('Undelivered').waitFor()

  await w.startDaemon()
  await w.reach(id, 'done')
  await w.row('Finished', took).getByText('Done').waitFor()
  const [{ endedAt }] = await w.json('runs')
  assert.equal(Date.parse(endedAt), JSON.parse(readFileSync(w.path(`km/runs/${run}/exit.json`))).ended_at)
})

test("worktrees are listed, and a run shows its tree's diff", async (t) => {
  const prepare = ({ addRepository }) => addRepository('site')
  const w = await world(t, { watchers: [{ ...MENTIONS, runner: { cwd: '~/site', worktree: true } }] }, { prepare })
  await w.reach(await w.mention('add a page {{write page.txt}}'), 'done')
  await w.row('Finished', 'Done').getByRole('link', { name: 'add a page' }).click()
  assert.equal(await w.card('Changes').locator('.added').textContent(), '+a new line\n')
  await w.press(w.page, 'Close')
  await w.open('Worktrees')
  assert.match(await w.row('Worktrees', 'add a page').textContent(), /km\/\w+\/add-a-page.*Uncommitted/)
})

test('a fleet lists its machines, and says when etcd is away', { skip: lacksEtcd }, async (t) => {
  const etcd = await startEtcd(t)
  const w = await world(t, { fleet: { endpoints: [etcd.url], name: 'laptop' } })
  const line = (key) => w.page.locator(`.health [data-key="${key}"]`)
  await line('machine:laptop').getByText('online').waitFor()
  await w.mention('a long one {{wait never}}')
  await line('machine:laptop').getByText('1 running').waitFor()
  etcd.kill()
  await line('fleet').getByText('cannot be reached').waitFor()
  assert.equal(await line('fleet').locator('.dot.good').count() + await line('machine:laptop').count(), 0)
})
