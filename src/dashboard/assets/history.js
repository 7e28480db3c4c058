// What has finished: the latest in the overview, and all of it with a search and filters.

import { FILTERS, href, hrefWith } from './address.js'
import { orderButton } from './buttons.js'
import { h } from './dom.js'
import { UNDELIVERED, cost, dateAndTime, facts, outcomeChip, plural, span } from './format.js'
import { appLink, card, list, reason, row, runLink, whenLoaded } from './rows.js'
import { quoted, title, titleOf } from './titles.js'

const LATEST_SHOWN = 5
const BATCHED_NAMED = 5
const NOTHING_YET = 'No run has finished yet. To start one, link to a watched page in your notes.'
const OUTCOMES = {
  '': 'Any',
  done: 'Done',
  'error,lost,session-unknown,unavailable': 'Failed',
  undelivered: 'Undelivered',
  cancelled: 'Cancelled',
  handed: 'Handed over',
}

export function latest({ latest, blocked }) {
  const content = ({ entries, total }) => [
    list(entries.slice(0, LATEST_SHOWN).map((entry) => line(entry, blocked)), NOTHING_YET),
    total > 0 && h('footer', h('a', { href: href({ view: 'history' }) }, `Search all ${total.toLocaleString('en')} in History`)),
  ]
  return card('Finished', null, whenLoaded(latest, content))
}

export function historyView({ history, address, live, blocked }) {
  const isFiltered = FILTERS.some((name) => address[name])
  const content = (page) => {
    const whenEmpty = page.total > 0 ? 'The list ends before this page.' : isFiltered ? 'Nothing matches.' : NOTHING_YET
    return [list(page.entries.map((entry) => line(entry, blocked)), whenEmpty), pager(page)]
  }
  const watchers = new Set([...(history.data?.watchers ?? []), ...live.status.watchers.map(({ name }) => name)])
  const total = h('span', { role: 'status' }, history.isOutdated ? !history.isHeld && 'Searching…' : history.data && plural(history.data.total, 'result'))
  const results = h('div.results', { 'aria-busy': String(history.isOutdated) }, whenLoaded(history, content, { keepsOld: true }))
  return [h('div.column.whole', card('History', total, filters(address, watchers, isFiltered), results))]
}

// `main.js` keeps the fields' values and the address in step.
function filters(address, watchers, isFiltered) {
  const field = (selector, label, control) => h(selector, h('span', label), control)
  const select = (name, options) => {
    // An address may name what the list does not.
    const all = address[name] && !options.some(([value]) => value === address[name]) ? [...options, [address[name], address[name]]] : options
    return h('select', { name }, all.map(([value, label]) => h('option', { value }, label)))
  }
  return h(
    'form.filters',
    { role: 'search', tabindex: -1 },
    field('label.search', 'Search requests and answers', h('input', { type: 'search', name: 'q', autocomplete: 'off' })),
    field('label', 'Outcome', select('outcome', Object.entries(OUTCOMES))),
    field('label', 'Watcher', select('watcher', [['', 'Any'], ...[...watchers].sort().map((name) => [name, name])])),
    field('label', 'From (UTC)', h('input', { type: 'date', name: 'from' })),
    field('label', 'To (UTC)', h('input', { type: 'date', name: 'to' })),
    isFiltered && h('a.clear', { href: href({ view: 'history' }) }, 'Clear'),
  )
}

function pager({ page, pageSize, total, entries }) {
  const last = Math.max(1, Math.ceil(total / pageSize))
  const link = (label, to) => h('a', { href: hrefWith({ page: to > 1 && to }), 'data-key': label }, label)
  return (
    (last > 1 || page > 1) &&
    h(
      'nav.pager',
      { 'aria-label': 'Pages' },
      page > 1 && link('Newer', Math.min(page - 1, last)),
      h('span', entries.length > 0 && `Page ${page} of ${last}`),
      page < last && link('Older', page + 1),
    )
  )
}

function line(entry, blocked) {
  const { task, thread, run, request, retry, batched } = entry
  const text = request ?? titleOf({ id: task, thread })
  const others = run?.batched.length ?? 0
  const named = batched.slice(0, BATCHED_NAMED).map(quoted).join(', ') + (batched.length > BATCHED_NAMED ? ' and more' : '')
  const about = retry?.requests > 1 ? `${quoted(text)} and ${plural(retry.requests - 1, 'earlier request')}` : quoted(text)
  const order = retry && {
    path: 'orders',
    body: { retry: { task, version: retry.version } },
    about,
    done: `Asked again for ${about}.`,
    failed: `Could not retry ${about}`,
    blocked,
  }
  return row(
    run?.id ?? task,
    null,
    [
      run ? runLink('a.title', run.id, title(text)) : h('p.title', title(text)),
      others > 0 && h('p.reason', `With ${plural(others, 'earlier request')}${named && `: ${named}`}`),
      reason(entry.error),
      reason(UNDELIVERED[run?.undelivered]),
      entry.excerpt && h('blockquote', entry.excerpt),
      facts(
        dateAndTime(entry.at),
        entry.watcher,
        run ? run.endedAt && `took ${span(run.durationMs)}` : 'ended while it waited',
        run && cost(run),
        appLink(entry.link),
      ),
    ],
    retry && orderButton(retry.requests > 1 ? `Retry all ${retry.requests}` : 'Retry', order),
    outcomeChip(entry.outcome),
  )
}
