// What the owner knows a task by: its block's text, its issue's title or its mail's subject.

import { h } from './dom.js'
import { ask } from './server.js'

const KEPT_MS = 30_000
const isMail = (thread) => /^[^/]+\/[^/]+\/[^/]+$/.test(thread ?? '')

let [known, asked, askedAt] = [new Map(), new Set(), 0]

// Each task is `{ id, thread, request }`. True if there is news to draw.
export async function loadTitles(tasks) {
  const keys = tasks.map(({ id, request }) => `${id} ${request}`)
  if (!keys.length || (keys.every((key) => asked.has(key)) && Date.now() - askedAt < KEPT_MS)) return false
  const turn = (asked = new Set(keys))
  askedAt = Date.now()
  const threads = tasks.map(({ thread }) => thread).filter(isMail)
  const blocks = tasks.filter(({ thread }) => !isMail(thread)).map(({ id }) => id)
  // Without a tab the stored start of each request stands in, and the page already says that there is none.
  const load = (path, body) => (body.length ? ask(path, { body }).catch(() => ({})) : {})
  const found = await Promise.all([load('subjects', threads), load('titles', blocks)])
  if (turn === asked) known = new Map(found.flatMap(Object.entries))
  return turn === asked
}

export function titleOf({ id, thread, request }) {
  if (isMail(thread)) return known.get(thread) ?? `Mail with ${thread.split('/')[1]}`
  if (id.startsWith('batch-')) return 'New rows of a query'
  const current = known.get(id)
  return (current && (!request || startsAs(current, request)) ? current : request) || (/^[\da-f-]{36}$/.test(id) ? 'A request whose text cannot be read now' : id)
}

// An order is for the text that the daemon has, of which `request` is the start without its link. The tab's may be another.
function startsAs(text, request) {
  const forms = [text, split(text)[1], text.replace(/ \[\[[^\]]*\]\]$/, '')]
  return forms.some((form) => (request.endsWith('…') ? form.startsWith(request.slice(0, -1)) : form === request))
}

const split = (text) => text.match(/^(\[\[[^\]]*\]\] )?(.*)$/s).slice(1)

// With its leading link set back.
export function title(text) {
  const [link, rest] = split(text)
  return [link && h('span.trigger', link), h('bdi', rest)]
}

// For a sentence.
export function quoted(text) {
  const letters = [...split(text)[1]]
  const start = letters.slice(0, 60).join('') + (letters.length > 60 ? '…' : '')
  // What `bdi` does for an element.
  return /[\p{Script=Hebrew}\p{Script=Arabic}]/u.test(start) ? `“\u2068${start}\u2069”` : `“${start}”`
}
