// Runs and spend by day. Each day shows its figures, and links to its runs.

import { href } from './address.js'
import { h } from './dom.js'
import { plural, usd } from './format.js'
import { card } from './rows.js'

const NOTHING = { runs: 0, billedUsd: 0, notionalUsd: 0, runsWithUnknownCost: 0 }
const dayName = new Intl.DateTimeFormat([], { month: 'short', day: 'numeric', timeZone: 'UTC' }).format
const dateOf = (day) => new Date(day).toISOString().slice(0, 10)

export const usageOn = (day, usage) => usage.find(({ key }) => key === dateOf(day)) ?? NOTHING

export function usageCard({ usage, days }) {
  const period = `${days.length} days, in UTC`
  if (!usage.length) return card('Usage', period, h('p.empty', 'Runs and their cost will be charted here.'))
  const total = (field) => usage.reduce((sum, day) => sum + day[field], 0)
  const hasCosts = total('billedUsd') + total('notionalUsd') > 0
  // Each part of a bar is a style and a field. codex reports no costs, so then the bars count runs.
  const parts = hasCosts ? [['billed', 'billedUsd'], ['notional', 'notionalUsd']] : [['unknown', 'runs']]
  const peak = Math.max(...usage.map((day) => parts.reduce((sum, [, field]) => sum + day[field], 0)))

  const line = (at) => {
    const day = usageOn(at, usage)
    let end = 0
    const bars = parts.map(([style, field]) => {
      const [x, width] = [end, (100 * day[field]) / peak]
      end += width
      return h(`rect.${style}`, { x: `${x}%`, width: `${width}%`, height: '100%' })
    })
    const isUnknown = day.runs > 0 && day.runsWithUnknownCost === day.runs
    const spent = isUnknown ? 'unknown' : usd(day.billedUsd + day.notionalUsd) + (day.runsWithUnknownCost > 0 ? '+' : '')
    const cells = [h('span', at === days.at(-1) ? 'Today' : dayName(at)), h('svg', { 'aria-hidden': 'true' }, bars), ' ']
    const link = href({ view: 'history', from: dateOf(at), to: dateOf(at) })
    return h('li', { 'data-key': at }, h('a', { href: link }, cells, h('span.aside', plural(day.runs, 'run')), ' ', h('span', spent)))
  }
  // The days before the first run say nothing.
  const shown = days.filter((at) => dateOf(at) >= usage[0].key).reverse()
  const unknown = total('runsWithUnknownCost')
  return card(
    'Usage',
    period,
    h('ol.days', shown.map(line)),
    h(
      'footer',
      h(
        'p.legend',
        h('span', plural(total('runs'), 'run')),
        h('span.key.billed', `${usd(total('billedUsd'))} billed`),
        h('span.key.notional', `${usd(total('notionalUsd'))} notional`),
      ),
      total('notionalUsd') > 0 && h('p', 'A notional cost is what the API would have charged for a run on your subscription.'),
      unknown > 0 && h('p', `The cost of ${plural(unknown, 'run')} is unknown.${hasCosts ? ' A + marks such a day.' : ''}`),
    ),
  )
}
