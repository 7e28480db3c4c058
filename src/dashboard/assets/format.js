// Numbers, times and states, as people read them.

import { h } from './dom.js'

const OUTCOMES = {
  done: ['Done', 'good'],
  error: ['Failed', 'bad'],
  lost: ['Lost', 'bad'],
  undelivered: ['Undelivered', 'warn'],
  running: ['Running', 'live'],
  handed: ['Handed over', 'live'],
  cancelled: ['Cancelled', 'idle'],
  waiting: ['Waiting', 'warn'],
  missed: ['Missed', 'warn'],
  skipped: ['Skipped', 'idle'],
  unavailable: ['Outage', 'warn'],
  'session-unknown': ['No session', 'warn'],
}

export const UNDELIVERED = {
  pending: 'Its reply has not been written yet.',
  parked: 'Its request was deleted. The reply is kept until you restore that.',
  discarded: 'Its request was deleted, and you discarded the reply.',
  deleted: 'Its request was deleted before there was a reply.',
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
  return h('time', { datetime: time }, Math.abs(ahead) < 2000 ? 'just now' : ahead > 0 ? `in ${rough}` : `${rough} ago`)
}

const DATE_PARTS = { weekday: 'short', month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit' }
const [inThisYear, withYear] = [{}, { year: 'numeric' }].map((year) => new Intl.DateTimeFormat([], { ...DATE_PARTS, ...year }))

// In the reader's own time zone.
export function dateAndTime(time) {
  const date = new Date(time)
  return h('time', { datetime: time }, (date.getFullYear() === new Date().getFullYear() ? inThisYear : withYear).format(date))
}

export const usd = (amount) => (amount > 0 && amount < 0.005 ? '<$0.01' : `$${amount.toFixed(2)}`)
export const count = new Intl.NumberFormat('en', { notation: 'compact' }).format
export const plural = (number, noun) => `${number.toLocaleString('en')} ${noun}${number === 1 ? '' : 's'}`
const sentence = (text) => text.replace(/^\p{Ll}(?=[\p{Ll}']* )/u, (letter) => letter.toUpperCase())

// One of the daemon's reasons, which puts commands and keys in backticks.
export function prose(text) {
  return sentence(text).split(/`([^`]+)`/).map((part, index) => (index % 2 ? h('code', part) : part))
}

export function cost({ costUsd, costKind, overage }) {
  if (costKind === 'unknown') return 'cost unknown'
  return `${usd(costUsd)} ${overage ? 'overage' : costKind}`
}

export const chip = (label, tone) => h(`span.chip.${tone}`, label)
export const outcomeChip = (outcome) => chip(...(OUTCOMES[outcome] ?? [outcome, 'idle']))

export function facts(...parts) {
  return h('p.facts', parts.filter(Boolean).map((part) => [h('span', part), ' ']))
}
