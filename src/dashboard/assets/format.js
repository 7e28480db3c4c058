// Numbers, times and states, as people read them.

import { h } from './dom.js'

const OUTCOMES = {
  done: ['Done', 'good'],
  error: ['Failed', 'bad'],
  lost: ['Lost', 'bad'],
  running: ['Running', 'live'],
  handed: ['Handed over', 'live'],
  cancelled: ['Cancelled', 'idle'],
  waiting: ['Waiting', 'warn'],
  missed: ['Missed', 'warn'],
  skipped: ['Skipped', 'idle'],
  unavailable: ['Outage', 'warn'],
  'session-unknown': ['No session', 'warn'],
}

export function span(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000))
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)]
  if (seconds < 60) return `${seconds}s`
  if (minutes < 60) return `${minutes}m ${seconds % 60}s`
  return hours < 24 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`
}

export function relative(time) {
  const ahead = Date.parse(time) - Date.now()
  const rough = span(Math.abs(ahead)).split(' ')[0]
  const text = Math.abs(ahead) < 2000 ? 'just now' : ahead > 0 ? `in ${rough}` : `${rough} ago`
  return h('time', { datetime: time, title: new Date(time).toLocaleString() }, text)
}

export const usd = (amount) => (amount > 0 && amount < 0.005 ? '<$0.01' : `$${amount.toFixed(2)}`)
export const count = new Intl.NumberFormat('en', { notation: 'compact' }).format
export const plural = (number, noun) => `${number} ${noun}${number === 1 ? '' : 's'}`
export const sentence = (text) => text.replace(/^\p{Ll}(?=[\p{Ll}']* )/u, (letter) => letter.toUpperCase())

export function cost({ costUsd, costKind, overage }) {
  if (costKind === 'unknown') return 'cost unknown'
  return `${usd(costUsd)} ${overage ? 'overage' : costKind}`
}

export function outcomeChip(outcome) {
  const [label, tone] = OUTCOMES[outcome] ?? [outcome, 'idle']
  return h(`span.chip.${tone}`, label)
}

// A request's text, with its leading link set back; its id while the text is not known.
export function title(titles, id, inThread = id) {
  const [, peer, thread] = inThread.match(/^[\w-]+\/([\w-]+)\/([\w-]{1,12})/) ?? []
  const standIn = peer ? `Thread ${thread} with ${peer}` : `Task ${id.slice(0, 24)}`
  const [, link, text] = (titles.get(id) || standIn).match(/^(\[\[[^\]]*\]\] )?(.*)$/s)
  return [link && h('span.trigger', link), text]
}

export function facts(...parts) {
  return h('p.facts', parts.filter(Boolean).flatMap((part, index) => [index > 0 && ' · ', h('span', part)]))
}
