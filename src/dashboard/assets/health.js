// The daemon and its parts. Nothing is green without fresh word from a running daemon.

import { pause, unpause } from './banners.js'
import { orderButton } from './buttons.js'
import { h } from './dom.js'
import { relative } from './format.js'
import { card, reason } from './rows.js'

const SILENCES = { 'no-answer': 'does not answer', 'no-config': 'not running' }

function line(key, tone, name, value, ...details) {
  const parts = [h(`span.dot.${tone}`), h('span.name', name), h('span.value', value), details.flat().map(reason)]
  return h('li', { 'data-key': key, tabindex: -1 }, parts)
}

export function health({ live, trouble, blocked }) {
  if (blocked) {
    const unknown = 'The tab, the sweeps and the watchers are unknown until it answers.'
    return card('Health', null, h('ul.health', line('daemon', trouble ? 'bad' : 'idle', 'Daemon', SILENCES[trouble?.kind] ?? 'unknown', unknown)))
  }
  const { daemon, tab, push, sweeps, cooldowns, watchers, fleet } = live.status
  // The bridge knows of a closed tab before any sweep fails.
  const lacksTab = (source) => tab?.connected === false && live.sourcesInTab.includes(source)
  const sweep = ({ source, outcome, at, reason, problems }) => {
    const troubles = Object.entries(problems).map(([watcher, problem]) => `${watcher}: ${problem}`)
    const tone = !daemon.running || at < daemon.since ? 'idle' : outcome === 'ok' && !troubles.length && !lacksTab(source) ? 'good' : 'warn'
    return line(`sweep:${source}`, tone, `Last ${source} sweep`, [outcome !== 'ok' && `${outcome} `, relative(at)], reason, troubles)
  }
  const cooldown = ({ runner, model, until, cause }) =>
    line(`rest:${runner}:${model}`, 'warn', model ? `${runner} (${model} model)` : runner, ['retries ', relative(until)], cause)
  const lines = [
    daemon.running
      ? line('daemon', 'good', 'Daemon', ['started ', relative(daemon.since)])
      : line('daemon', 'bad', 'Daemon', 'not running'),
    tab && line('tab', tab.connected ? 'good' : 'warn', 'Tab', tab.connected ? 'connected' : 'not connected'),
    push && line('push', push.on ? 'good' : 'idle', 'Push', push.on ? 'on' : 'off', push.reason),
    fleet && fleetLines(fleet),
    sweeps.map(sweep),
    cooldowns.map(cooldown),
    watchers.map((watcher) => watcherLine(watcher, live.status, lacksTab(watcher.kind))),
  ]
  return card('Health', `version ${daemon.version}`, h('ul.health', lines))
}

function fleetLines({ name: own, connected, reason, machines }) {
  const machine = ({ name, online, lastHeard, runs, watchers }) => {
    const state = online ? (watchers.length ? 'online' : 'can start nothing') : ['last heard ', relative(lastHeard)]
    const label = [`Machine ${name}`, name === own && h('span.aside', ' this one')]
    return line(`machine:${name}`, online && watchers.length ? 'good' : 'warn', label, [state, runs > 0 && `, ${runs} running`])
  }
  return [line('fleet', connected ? 'good' : 'bad', 'Fleet', connected ? 'connected' : 'not connected', reason), machines.map(machine)]
}

function watcherLine({ name, kind }, { daemon, pauses, sweeps, killSwitch }, lacksTab) {
  const own = pauses.find(({ scope, id }) => scope === 'watcher' && id === name)
  const sweep = sweeps.find(({ source, at }) => source === kind && at >= daemon.since)
  const hindrance =
    (killSwitch.on && 'held by the kill switch') ||
    ((own || pauses.some(({ scope }) => scope === 'all')) && 'paused') ||
    (lacksTab && 'has no tab') ||
    (sweep && (sweep.outcome !== 'ok' || Object.hasOwn(sweep.problems, name)) && 'has a problem')
  const about = `the watcher ${name}`
  const action = own ? orderButton('Resume', unpause(own, about), { key: 'pause' }) : orderButton('Pause', pause({ watcher: name }, about), { key: 'pause' })
  const tone = hindrance ? 'warn' : daemon.running && sweep ? 'good' : 'idle'
  return line(`watcher:${name}`, tone, [`Watcher ${name}`, hindrance && h('span.aside', ` ${hindrance}`)], action)
}
