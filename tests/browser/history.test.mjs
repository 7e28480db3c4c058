import assert from 'node:assert/strict'
import { test } from 'node:test'

import { DAY, world } from './world.mjs'

const dateOf = (time) => new Date(time).toISOString().slice(0, 10)

test('any of 300 runs over ten days can be found', async (t) => {
  const today = Date.now() - (Date.now() % DAY)
  const prepare = async ({ addHistory }) => {
    for (const [watcher, minute] of [['mentions', 0], ['inbox', 1]]) {
      const task = (_, n) => {
        const [daysAgo, hour] = [1 + Math.floor(n / 15), 1 + (n % 15)]
        const failure = n === 100 && minute === 0 ? 'the scanner jammed' : null
        return [Date.now() - (today - daysAgo * DAY + hour * 3_600_000 + minute * 60_000), `${watcher} request ${n}`, failure]
      }
      await addHistory(watcher, Array.from({ length: 150 }, task))
    }
  }
  const w = await world(t, {}, { prepare, browser: { hasTouch: true, timezoneId: 'UTC', locale: 'en-US' } })
  const { page } = w
  const finds = (total) => w.card('History').getByText(new RegExp(`^${total} results?$`)).waitFor()
  const field = (name) => page.getByLabel(name)
  const weekAgo = dateOf(today - 7 * DAY)

  await t.test("a day's figures are in sight, and its runs a tap or a key away", async () => {
    const day = page.locator(`a[href$="to=${weekAgo}"]`)
    assert.match(await day.innerText(), /30 runs\s+\$0\.90/)
    await page.getByText('Cost today (UTC)').waitFor()
    for (const open of [() => day.tap(), () => day.press('Enter')]) {
      await open()
      await finds(30)
      assert.equal(await field('From (UTC)').inputValue(), weekAgo)
      const date = new Date(weekAgo).toLocaleDateString('en-US', { month: 'short', day: 'numeric', timeZone: 'UTC' })
      assert.match(await w.row('History').first().innerText(), new RegExp(`${date}, (\\d{4}, )?03:01.PM`))
      assert.equal(await page.locator('[title]').count(), 0)
      await page.goBack()
    }
  })

  await t.test('the pages hold every run once', async () => {
    await w.open('History')
    const titles = new Set()
    for (let number = 1; number <= 12; number++) {
      if (number > 1) await page.getByRole('link', { name: 'Older' }).click()
      await page.getByText(`Page ${number} of 12`).waitFor()
      for (const title of await w.card('History').locator('.title').allTextContents()) titles.add(title)
    }
    assert.equal(titles.size, 300)
    assert.equal(await page.getByRole('link', { name: 'Older' }).count(), 0)
  })

  await t.test('the filters find the failure of a week ago, and outlive a reload and Back', async () => {
    await field('Watcher').selectOption('mentions')
    await finds(150)
    await field('To (UTC)').fill(weekAgo)
    await finds(60)
    await field('Outcome').selectOption('Failed')
    await finds(1)
    await page.reload()
    await w.row('History', 'mentions request 100').getByText('The scanner jammed').waitFor()
    await page.goBack()
    await finds(60)
    assert.deepEqual([await field('Outcome').inputValue(), await field('Watcher').inputValue()], ['', 'mentions'])
    await page.getByRole('link', { name: 'Clear' }).click()
    await finds(300)
  })

  await t.test('a search reads whole requests and answers, and not the wording of the prompt', async () => {
    const [request, note] = [await w.add('a draft'), 'Mind the acoustics']
    await w.add(note, request)
    await w.tell({ run: { type: 'update-block', id: request, content: '[[claude]] choose {{say Take the Old Mill}}' } })
    await w.reach(await w.mention('choose again'), 'done')
    await w.reach(request, 'done')
    for (const [words, total, excerpt] of [['ACOUSTICS choose', 1], ['outliner', 0], ['"is the answer"', 1, 'Here is the answer.'], ['jammed', 1]]) {
      await field('Search').fill(words)
      await page.waitForURL((url) => url.searchParams.get('q') === words)
      await finds(total)
      if (excerpt) assert.equal(await page.locator('blockquote').textContent(), excerpt)
    }
  })

  await t.test('a mistyped address says what is wrong with it', async () => {
    for (const [query, message] of [['from=soon', 'soon is no date'], ['outcome=fine', 'no outcome is named fine'], ['page=99', 'The list ends before'], ['run=x', 'names no run']]) {
      await page.goto(new URL(`/?view=history&${query}`, w.url).href)
      await page.getByText(message).waitFor()
    }
  })
})
