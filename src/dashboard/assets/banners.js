// The top of every view: the switches, and what the owner has to know first.

import { VIEWS, href } from './address.js'
import { orderButton } from './buttons.js'
import { h } from './dom.js'
import { prose } from './format.js'

export function top(state) {
  const waiting = state.live?.questions.length
  const link = ([view, name]) =>
    h(
      'a',
      { href: href({ view }), 'aria-current': view === state.address.view && 'page' },
      name,
      view === 'approvals' && waiting > 0 && [' ', h('span.chip.warn', waiting)],
    )
  return h(
    'header.top',
    { tabindex: -1 },
    h('h1', h('img', { src: '/icon.svg', alt: '' }), 'Agent dispatch'),
    h('nav', Object.entries(VIEWS).map(link)),
    h('div.actions', state.live && pauseAll(state), state.hasSwitchFile != null && killSwitch(state)),
  )
}

// The order that lifts this pause, and no other.
export function unpause({ scope, id, since }, about, blocked) {
  const target = scope === 'all' ? 'all' : { [scope]: id }
  const body = { unpause: { target, since } }
  return { path: 'orders', body, about, done: `Lifted the pause of ${about}.`, failed: `The pause of ${about} was not lifted`, blocked }
}

export function pause(target, about, blocked) {
  return { path: 'orders', body: { pause: target }, about, done: `Paused ${about}.`, failed: `Could not pause ${about}`, blocked }
}

function pauseAll({ live, blocked }) {
  const { pauses } = live.status
  const own = pauses.find(({ scope }) => scope === 'all')
  const look = { style: 'framed', key: 'all', 'aria-label': null }
  if (!own) return orderButton('Pause all', pause('all', 'everything', blocked), look)
  const order = unpause(own, 'everything', blocked)
  const others = pauses.length > 1 ? ' The other pauses stay.' : ''
  return orderButton('Resume', { ...order, done: order.done + others }, { ...look, 'aria-label': 'Resume after Pause all' })
}

// A page in the notes or an issue on a board, unlike the file, is out of the dashboard's reach.
const ELSEWHERE = 'It cannot be lifted here. Delete or rename that page, or close that issue.'

function killSwitch({ live, hasSwitchFile, trouble }) {
  const isElsewhere = !hasSwitchFile && Boolean(live?.haltedElsewhere)
  const isOn = hasSwitchFile || isElsewhere
  const order = {
    path: 'actions',
    body: { 'kill-switch': !isOn },
    done: !isOn ? 'The kill switch is on.' : live?.haltedElsewhere ? 'Its file is removed, but the kill switch stays on.' : 'The kill switch is off.',
    failed: 'The kill switch has not moved',
    blocked: isElsewhere ? ELSEWHERE : trouble?.kind === 'no-server' && "The dashboard's server does not answer.",
  }
  return orderButton('Kill switch', order, { style: 'framed.switch', role: 'switch', 'aria-checked': String(isOn) })
}

export function banner(tone, heading, ...details) {
  const ended = (text) => (/[.!?]$/.test(text) ? text : `${text}.`)
  return h(`p.banner.${tone}`, heading && h('strong', heading), details.filter(Boolean).map((text) => [' ', prose(ended(text))]))
}

const TROUBLES = {
  'no-answer': ['The daemon does not answer.', 'It may be frozen or overloaded.'],
  'no-config': ['The daemon is not running, and its config has an error.'],
  'no-server': ['The dashboard has stopped.', 'Start it again with `km-agent-dispatch dashboard`, and use the new address.'],
  unreadable: ['The status cannot be read.'],
}

export function banners({ live, trouble, heardAt, hasSwitchFile }) {
  const asOf = live && `What is below is from ${new Date(heardAt).toLocaleTimeString()}`
  const elsewhere = live?.haltedElsewhere?.replace(/^the kill switch is on: /, '')
  const shown = [
    trouble && banner('bad', ...TROUBLES[trouble.kind], trouble.error, asOf),
    (hasSwitchFile || elsewhere) &&
      banner('warn', 'The kill switch is on.', 'Runs finish, and nothing new starts.', elsewhere, elsewhere && ELSEWHERE),
    live && !trouble && ofStatus(live.status),
  ]
  return h('div.banners', { role: 'alert' }, shown)
}

function ofStatus({ daemon, tab, config, pauses }) {
  return [
    !daemon.running && banner('bad', 'The daemon is not running.', 'Requests wait until you start it. This is its last saved state.'),
    pauses.some(({ scope }) => scope === 'all') && banner('warn', 'Everything is paused.', 'Requests are held until you resume.'),
    tab?.connected === false && banner('warn', 'No tab is connected.', tab.reason),
    config.error && banner('bad', 'The config has an error, so the last good one applies.', config.error),
    config.restartFor.length > 0 && banner('warn', 'Restart the daemon to apply:', config.restartFor.join(', ')),
  ]
}
