// What the owner knows a task by: its block's text, its issue's title or its mail's subject.

import { h } from './dom.js'
import { ask } from './server.js'

const KEPT_MS = 30_000
const isMail = (thread) => /^[^/]+\/[^/]+\/[^/]+$/.test(thread ?? '')

let [known, asked, askedAt] = [new Map(), new Set(), 0]

// Each task is `{ id, thread, version }`. A new version may mean a new text. True if there is news to draw.
export async function loadTitles(tasks) {
  const keys = tasks.map(({ id, version }) => `${id} ${version}`)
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
  return known.get(id) || request || (/^[\da-f-]{36}$/.test(id) ? 'A request whose text cannot be read now' : id)
}

const split = (text) => text.match(/^(\[\[[^\]]*\]\] )?(.*)$/s).slice(1)

// With its leading link set back.
export function title(text) {
  const [link, rest] = split(text)
  return [link && h('span.trigger', link), rest]
}

// For a sentence.
export function quoted(text) {
  const letters = [...split(text)[1]]
  return `“${letters.slice(0, 60).join('')}${letters.length > 60 ? '…' : ''}”`
}
