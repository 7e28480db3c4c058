import assert from 'node:assert/strict'
import { test } from 'node:test'

import { newPage, pressButton, scratchHome, start } from './launch.mjs'

test('the dashboard shows and steers the sample work', async (t) => {
  const HOME = scratchHome()
  const demo = start(t, ['demo', '--dashboard', '--no-open'], { HOME })
  const [[url], page] = await Promise.all([demo.prints(/http\S+#\w{64}/), newPage(t)])
  const complaints = []
  page.on('dialog', (dialog) => complaints.push(dialog.message()))
  page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()))
  const row = (name, hasText) => page.getByRole('region', { name }).getByRole('listitem').filter({ hasText })
  const press = (within, name) => pressButton(within.getByRole('button', { name }))
  await page.goto(url)

  await t.test('markup in a note stays text', async () => {
    const markup = '<script>alert(1)</script>'
    await row('Finished', markup).getByRole('link', { name: markup }).click()
    await page.getByText('Prompt', { exact: true }).click()
    await page.locator('.prompt pre', { hasText: markup }).waitFor()
    assert.equal(await page.locator('body script').count(), 0)
    await page.keyboard.press('Escape')
  })

  await t.test('it shows what comes next', async () => {
    assert.match(await row('Scheduled', 'briefing').textContent(), /At 07:00, on Monday.*Next.*07:00.*, (in \d|just now).*Then.*07:00.*07:00/)
  })

  await t.test('a refresh keeps focus and selection', async () => {
    const task = row('Running', 'proofread')
    await task.getByRole('button', { name: 'Cancel' }).focus()
    await task.locator('.trigger').evaluate((element) => getSelection().selectAllChildren(element))
    const before = await task.textContent()
    await task.filter({ hasNotText: before }).waitFor()
    const kept = await page.evaluate(() => [document.activeElement.textContent, String(getSelection())])
    assert.deepEqual(kept, ['Cancel', '[[claude]] '])
  })

  await t.test('cancel frees a slot, and the queued task goes from running to done', async () => {
    await row('Waiting', 'draft an outline').getByText('max-concurrent').waitFor()
    await press(row('Running', 'compare every venue'), 'Cancel')
    await row('Running', 'draft an outline').waitFor()
    await row('Finished', 'compare every venue').getByText('Cancelled').waitFor()
    await row('Finished', 'draft an outline').getByText('Done').waitFor()
  })

  await t.test('the kill switch holds a retry, and resume releases a thread', async () => {
    await pressButton(page.getByRole('switch', { checked: false }))
    await row('Waiting', 'what about the venue').getByText('kill-switch').waitFor()
    await press(row('Finished', 'compare every venue'), 'Retry')
    await row('Waiting', 'compare every venue').getByText('kill-switch').waitFor()
    await press(row('Waiting', 'compare every venue'), 'Cancel')
    await row('Waiting', 'compare every venue').waitFor({ state: 'detached' })
    await pressButton(page.getByRole('switch', { checked: true }))
    await press(row('Paused', 'what is still open'), 'Resume')
    await row('Finished', 'what about the venue').getByText('Done').waitFor()
  })

  await t.test('the secret leaves the address, and outlives a reload and a new tab', async () => {
    assert.equal(new URL(page.url()).hash, '')
    await page.reload()
    await row('Running', 'proofread').waitFor()
    const [tab] = await Promise.all([page.context().waitForEvent('page'), page.evaluate(() => open('/?view=history', '', 'noopener'))])
    await tab.getByText(/^\d+ results$/).waitFor()
    await tab.close()
  })

  await t.test('a hidden page asks nothing', async () => {
    await page.clock.install()
    await page.reload()
    await row('Running', 'proofread').waitFor()
    await page.evaluate(() => {
      Object.defineProperty(document, 'hidden', { value: true, configurable: true })
      document.dispatchEvent(new Event('visibilitychange'))
      const realFetch = fetch
      globalThis.asked = 0
      globalThis.fetch = (...args) => (asked++, realFetch(...args))
    })
    await page.clock.runFor(60_000)
    assert.equal(await page.evaluate('asked'), 0)
    await page.evaluate('delete document.hidden; document.dispatchEvent(new Event("visibilitychange"))')
    assert.notEqual(await page.evaluate('asked'), 0)
  })

  await t.test('it says when its server has gone', async () => {
    assert.deepEqual(complaints, [])
    demo.stop()
    assert.equal(await demo.exitCode, 0)
    await page.getByText('The dashboard has stopped.').waitFor()
  })
})
