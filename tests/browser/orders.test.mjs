// A button acts on what it shows, once, or says why not.

import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { test } from 'node:test'

import { pressButton } from './launch.mjs'
import { MENTIONS, doubleClick, freezeClock, until, world } from './world.mjs'

const ASKING = { watchers: [{ ...MENTIONS, runner: { askFor: ['Bash'] } }] }

function sentOrders(page) {
  const orders = []
  page.on('request', (request) => /api\/(orders|actions)/.test(request.url()) && orders.push(request.postDataJSON()))
  return orders
}

async function holdInOneThread(w, texts) {
  const [root, held] = [await w.mention('plan the trip'), []]
  await w.reach(root, 'done')
  await w.run('pause', root).exitCode
  for (const text of texts) {
    held.push(await w.mention(text, root))
    await w.row('Waiting', text).getByText('paused', { exact: true }).waitFor()
  }
  return held
}

test('a double click gives one order', async (t) => {
  const w = await world(t, { ...ASKING, maxConcurrent: 3 }, { browser: { viewport: { width: 1280, height: 1600 } } })
  const sent = sentOrders(w.page)
  const once = async (button, isSlow) => {
    sent.length = 0
    await doubleClick(button, { isSlow })
    if (isSlow) await w.toast('had just moved or changed')
    assert.equal(sent.length, 1)
  }
  const first = (card, name) => w.card(card).getByRole('button', { name }).first()

  for (const name of ['one', 'two', 'six']) await w.mention(`ship ${name} {{ask deploy ${name}, wait never}}`)
  await w.row('For your approval', '[[claude]]').nth(2).waitFor()
  for (const [isSlow, left] of [[false, 2], [true, 1]]) {
    await once(first('For your approval', /^Approve/), isSlow)
    assert.equal((await w.json('status')).approvals.length, left)
  }

  for (const name of ['a', 'b', 'c']) await w.mention(`later ${name}`)
  await w.row('Waiting', 'max-concurrent').nth(2).waitFor()
  for (const [isSlow, left] of [[false, 2], [true, 1]]) {
    await once(first('Waiting', /^Cancel/), isSlow)
    assert.equal((await w.json('status')).waitingCount, left)
  }

  for (const [isSlow, isOn] of [[false, true], [true, false]]) {
    await once(w.page.locator('.top [data-key=all]'), isSlow)
    assert.equal((await w.json('status')).pauses.length, Number(isOn))
    await once(w.page.getByRole('switch'), isSlow)
    assert.equal(existsSync(w.path('km/DISPATCH-OFF')), isOn)
  }
})

test('an order is refused if what it was shown has changed', async (t) => {
  const w = await world(t, { maxConcurrent: 1 })
  await w.mention('first {{wait first}}')
  await w.row('Running', 'first').waitFor()
  const second = await w.mention('second {{wait second}}')
  await w.row('Waiting', 'second').getByText('max-concurrent').waitFor()
  // The order is held on its way until the request has started.
  await w.page.route('**/api/orders', async (route) => {
    w.put('first', '')
    await w.reach(second, 'running')
    await route.continue()
  })
  await w.press(w.row('Waiting', 'second'), 'Cancel')
  const toast = await w.toast('Could not')
  assert.equal(toast, 'Could not cancel “second {{wait second}}”: it has changed since it was shown, and is running.')
  w.put('second', '')
  await w.reach(second, 'done')
})

test('held requests that shared a cancelled run are listed with it, and run again together', async (t) => {
  const w = await world(t)
  const held = await holdInOneThread(w, ['add Lyon', 'add Turin', 'add Graz {{wait go}}'])
  await w.press(w.row('Paused', 'plan the trip'), 'Resume')
  await until('its start', () => w.prompts().length === 2)
  await w.press(w.row('Running', 'add Graz'), 'Cancel')
  const row = w.row('Finished', 'Cancelled')
  await row.getByText('With 2 earlier requests: “add Lyon”, “add Turin”').waitFor()

  w.put('go', '')
  await w.press(row, 'Retry all 3')
  for (const id of held) await w.reach(id, 'done')
  assert.equal(w.prompts().length, 3)
  assert.match(w.prompts()[2], /add Lyon.*add Turin.*The request.*add Graz/)
})

test("a batch's Retry leaves out a deleted request, even the newest", async (t) => {
  const w = await world(t)
  const held = await holdInOneThread(w, ['add Lyon', 'add Turin', 'add Graz {{fail}}'])
  await w.run('resume', '--all').exitCode
  await w.row('Finished', 'Retry all 3').waitFor()
  await w.delete(held.pop())
  await w.press(w.card('Finished'), 'Retry all 3')
  await w.toast('but not for 1 request')
  await w.row('Finished', 'Done').getByText('With 1 earlier request: “add Lyon”').waitFor()
  assert.equal(w.prompts().length, 3)
})

test('an edited request runs only once its new text has been shown', async (t) => {
  const w = await world(t)
  const id = await w.mention('harmless {{fail}}')
  const edit = (content) => w.tell({ run: { type: 'update-block', id, content } })
  await w.row('Finished', 'Retry').waitFor()
  await edit('[[claude]] delete it all')
  const asked = []
  w.page.on('dialog', (question) => (asked.push(question.message()) === 1 ? question.dismiss() : question.accept()))
  await w.press(w.card('Finished'), 'Retry')
  await w.toast('Nothing was asked for')
  assert.match(asked[0], /now reads:\s+\[\[claude\]\] delete it all/)
  await w.run('pause', '--all').exitCode
  await w.press(w.card('Finished'), 'Retry')
  await w.reach(id, 'done')

  // A slow tab must not leave an old text beside a button for the new one.
  const waiting = await w.mention('harmless too')
  await w.row('Waiting', '[[claude]] harmless too').waitFor()
  await w.page.route('**/api/titles', () => {})
  await w.tell({ run: { type: 'update-block', id: waiting, content: '[[claude]] harm' } })
  await w.row('Waiting').getByText('harm', { exact: true }).waitFor()
})

test('a button that a transcript has just uncovered takes no press', async (t) => {
  const w = await world(t, {}, { browser: { viewport: { width: 1024, height: 800 } } })
  await w.mention('something')
  await w.row('Finished', 'Done').getByRole('link', { name: 'something' }).click()
  await w.card('Answer').waitFor()
  await w.page.locator('.switch:not([aria-disabled])').waitFor()
  await freezeClock(w.page)
  const { x, y } = await w.page.locator('.switch').boundingBox()
  await w.press(w.page, 'Close')
  await w.page.waitForURL((url) => url.search === '')
  await w.page.mouse.click(x + 20, y + 10)
  await w.toast('had just moved or changed')
  assert(!existsSync(w.path('km/DISPATCH-OFF')))
})

test("lifting Pause all or a watcher's pause leaves a thread paused by its wake budget", async (t) => {
  const w = await world(t, { watchers: [{ ...MENTIONS, wakeBudget: 1 }] })
  const root = await w.mention('start a loop')
  await w.reach(root, 'done')
  await w.mention('go round again', root)
  await w.row('Paused', 'By its wake budget').waitFor()
  const [top, watcher] = [w.page.getByRole('banner'), w.row('Health', 'Watcher mentions')]
  for (const [within, pause, shown] of [[top, 'Pause all', 'Everything'], [watcher, 'Pause', 'The watcher']]) {
    await w.press(within, pause)
    await w.row('Paused', shown).waitFor()
    const other = await w.mention('something else')
    await w.row('Waiting', 'something else').waitFor()
    await w.press(within, 'Resume')
    await w.reach(other, 'done')
    assert.deepEqual((await w.json('status')).pauses.map(({ by }) => by), ['wake-budget'])
  }
  assert.equal(w.prompts().length, 3)
})

test('a cancelled waiting request is in the history, and its Retry is refused while its block is deleted', async (t) => {
  const w = await world(t)
  await w.run('pause', '--all').exitCode
  const id = await w.mention('count the chairs')
  await w.press(w.row('Waiting', 'count the chairs'), 'Cancel')
  assert.equal(await w.toast('Cancelled'), 'Cancelled “count the chairs”.')
  await w.reach(id, 'error')

  await w.open('History')
  const row = w.row('History', 'count the chairs')
  await row.getByText('Cancelled').waitFor()
  await w.delete(id)
  await w.press(row, 'Retry')
  assert.equal(await w.toast('Could not'), 'Could not retry “count the chairs”: its block is deleted; restore the block first.')
  await w.tell({ run: { type: 'restore-block', id } })
  await w.press(row, 'Retry')
  await row.getByText('Done').waitFor()
})

test('after an order from the keyboard, the focus stays nearby and on no other order', async (t) => {
  const w = await world(t)
  await w.run('pause', '--all').exitCode
  for (const text of ['one', 'two']) await w.mention(`request ${text}`)
  await w.row('Waiting').nth(1).waitFor()
  const focused = () => w.page.evaluate(() => document.activeElement.ariaLabel)
  const enter = (button) => pressButton(button, () => button.click({ trial: true }).then(() => button.press('Enter')))
  await enter(w.row('Waiting', 'request one').getByRole('button', { name: 'Cancel' }))
  await w.row('Waiting', 'request one').waitFor({ state: 'detached' })
  assert.equal(await focused(), 'Waiting')
  await enter(w.row('Health', 'Watcher').getByRole('button'))
  await w.row('Paused', 'The watcher').waitFor()
  assert.equal(await focused(), 'Resume: the watcher mentions')
})

test('a tool call is shown with its exact input, its request and its run, and its decision is listed', async (t) => {
  const w = await world(t, ASKING)
  const id = await w.mention('clean up {{ask rm  -r <b>old</b>\u200b}}')
  const row = w.row('For your approval', 'clean up')
  assert.equal(await row.locator('pre').textContent(), '{"command":"rm  -r <b>old</b>\\u200b"}')
  await row.getByRole('link', { name: 'Open in notes' }).waitFor()
  await row.getByRole('link', { name: 'Open its run' }).click()
  await w.page.getByRole('dialog').getByText('Running').waitFor()
  await w.page.goBack()

  await w.press(row, 'Deny')
  assert.match(await w.toast('Denied'), /^Denied Bash for “clean up/)
  await w.reach(id, 'done')
  await w.open('Approvals')
  await w.row('Past decisions', 'rm -r <b>old</b>').getByText('Denied').waitFor()
})

test("a run's changes are a diff, and Undo takes them back", async (t) => {
  const w = await world(t)
  const block = await w.add('Venue: not chosen\nSeats: 120')
  await w.reach(await w.mention(`pick a venue {{edit ${block}}}`), 'done')
  await w.row('Finished', 'Done').getByRole('link', { name: 'pick a venue' }).click()
  const changes = w.card('Changes')
  assert.equal(await changes.locator('pre').textContent(), '- Venue: not chosen\n+ Venue: the Old Mill\n  Seats: 120\n')

  w.page.once('dialog', (question) => question.accept())
  await w.press(changes, 'Undo 1 change')
  await changes.getByText('(undone)').waitFor()
  assert.equal(await w.toast('Undid'), 'Undid 1 change.')
  assert.equal((await w.block(block)).content, 'Venue: not chosen\nSeats: 120')
  assert.equal(await changes.getByRole('button').count(), 0)
})
