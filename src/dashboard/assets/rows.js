// Cards, lists and links, of which every view is made.

import { hrefWith } from './address.js'
import { h } from './dom.js'
import { prose } from './format.js'

const ROWS_AT_FIRST = 5
const ROWS_A_STEP = 20

export function card(title, aside, ...content) {
  const heading = h('header', h('h2', title), aside != null && h('span.aside', aside))
  return h('section.card', { 'aria-label': title, 'data-key': title, tabindex: -1 }, heading, content)
}

export function row(key, mark, body, ...actions) {
  return h('li', { 'data-key': key, tabindex: -1 }, mark, h('div.body', body), h('div.actions', actions))
}

export function list(rows, whenEmpty) {
  return rows.length ? h('ul.rows', rows) : h('p.empty', whenEmpty)
}

// A list that grows only when asked to, so that it pushes nothing out of reach. `lengths` has the reader's choices.
export function shortList(name, lengths, items, line, whenEmpty) {
  const length = lengths[name] ?? ROWS_AT_FIRST
  const resize = (key, label, to) => h('button', { 'data-key': key, 'data-list': name, 'data-length': to }, label)
  const left = items.length - length
  const buttons = [
    left > 0 && resize('more', `Show ${Math.min(left, ROWS_A_STEP)} more`, length + ROWS_A_STEP),
    Math.min(length, items.length) > ROWS_AT_FIRST && resize('fewer', 'Show fewer', ROWS_AT_FIRST),
  ]
  return [list(items.slice(0, length).map(line), whenEmpty), buttons.some(Boolean) && h('footer', { 'data-key': 'resize' }, buttons)]
}

// Its content, once the resource has some. With `keepsOld`, that of the last path stays while the next is loading.
export function whenLoaded({ data, error, isOutdated, isHeld }, content, { keepsOld = false } = {}) {
  if (isOutdated && isHeld) return h('p.empty', 'This cannot be shown until the daemon answers.')
  if (error && !isOutdated) return h('p.empty', { role: 'alert' }, prose(`This cannot be shown: ${error}`))
  return data && (keepsOld || !isOutdated) ? content(data) : h('p.empty', 'Loading…')
}

// Its buttons come after all of its text, so that nobody reaches them without passing that.
export function stackedRow(...parts) {
  const element = row(...parts)
  element.classList.add('stacked')
  return element
}

export const reason = (text) => text && h('p.reason', prose(text))

export const runLink = (selector, run, text) => h(selector, { href: hrefWith({ run }), 'data-key': 'run' }, text)

export function appLink(href) {
  const label = href?.includes('#') ? 'Open in notes' : 'Open the issue'
  return /^https?:\/\//i.test(href ?? '') && h('a', { href, target: '_blank', rel: 'noreferrer' }, label)
}
