// Runs and spend by day.

import { card, h } from './dom.js'
import { usd } from './format.js'

const NOTHING = { runs: 0, billedUsd: 0, notionalUsd: 0, runsWithUnknownCost: 0 }
const dayName = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', timeZone: 'UTC' }).format

export function usageOn(day, usage) {
  return usage.find(({ key }) => new Date(day).toISOString().startsWith(key)) ?? NOTHING
}

export function usageCard({ usage, days }) {
  const period = `${days.length} days, in UTC`
  if (!usage.length) return card('Usage', period, h('p.empty', 'Runs and their cost will be charted here.'))
  const groups = days.map((at) => ({ name: dayName(at), ...usageOn(at, usage) }))
  const runs = [
    { style: 'solid', label: 'with a cost', of: (day) => day.runs - day.runsWithUnknownCost },
    { style: 'unknown', label: 'of unknown cost', of: (day) => day.runsWithUnknownCost },
  ]
  const spend = [
    { style: 'solid', label: 'billed', of: (day) => day.billedUsd },
    { style: 'notional', label: 'notional', of: (day) => day.notionalUsd },
  ]
  return card(
    'Usage',
    period,
    chart('Runs', groups, runs, String),
    chart('Spend', groups, spend, usd),
    h('footer', 'A notional cost is what the API would have charged for a run on your subscription.'),
  )
}

function chart(name, days, series, show) {
  const sum = (numbers) => numbers.reduce((a, b) => a + b, 0)
  const totals = days.map((day) => sum(series.map(({ of }) => of(day))))
  const peak = Math.max(...totals)
  const column = (day) => {
    let y = 100
    const bars = series.map(({ style, of }) => {
      const height = peak && (100 * of(day)) / peak
      y -= height
      return h(`rect.${style}`, { y: `${y}%`, height: `${height}%`, width: '100%' })
    })
    const label = `${day.name}: ${series.map(({ label, of }) => `${show(of(day))} ${label}`).join(', ')}`
    return h('div', { role: 'img', title: label }, h('svg', bars))
  }
  const key = ({ style, label, of }) => h(`span.key.${style}`, `${show(sum(days.map(of)))} ${label}`)
  return h(
    'figure',
    h('figcaption', h('span', name), h('b', show(sum(totals)))),
    h('div.bars', days.map(column)),
    h('p.axis', h('span', days[0].name), h('span', `peak ${show(peak)}`), h('span', 'Today')),
    h('p.legend', series.map(key)),
  )
}
