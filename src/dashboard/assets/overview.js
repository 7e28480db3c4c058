// The first view: budgets, open work, and what comes next.

import { pause, unpause } from './banners.js'
import { orderButton } from './buttons.js'
import { h } from './dom.js'
import { dateAndTime, facts, outcomeChip, relative, span, usd } from './format.js'
import { health } from './health.js'
import { latest } from './history.js'
import { waitingQuestions } from './questions.js'
import { appLink, card, reason, row, runLink, shortList } from './rows.js'
import { quoted, title, titleOf } from './titles.js'
import { usageCard, usageOn } from './usage.js'

export function overviewView(state) {
  const { live } = state
  return [
    tiles(live),
    h('div.column', live.questions.length > 0 && waitingQuestions(state), running(state), waiting(state), latest(state)),
    h('div.column', pauses(state), health(state), scheduled(state), usageCard(live)),
  ]
}

function tiles({ status, usage, days }) {
  const { budgets, waitingCount, heldCount } = status
  const today = usageOn(days.at(-1), usage)
  const kind = today.notionalUsd === 0 ? '' : today.billedUsd > 0 ? 'partly notional' : 'notional'
  const tile = (label, value, note, meter) => h('div.tile', h('h2', label), h('p', h('b', value), ' ', note), meter)
  const budget = (label, { used, limit }, show = String, note = '') => {
    if (limit == null) return tile(label, show(used), note)
    const meter = h('progress.live', { value: used, max: limit, 'aria-label': label })
    return tile(label, show(used), `of ${show(limit)}${note && `, ${note}`}`, meter)
  }
  return h(
    'div.tiles',
    { 'data-key': 'tiles' },
    budget('Slots in use', budgets.maxConcurrent),
    tile('Waiting', waitingCount, heldCount > 0 && `(${heldCount} paused)`),
    budget('Runs in the last hour', budgets.runsPerHour),
    budget('Cost today (UTC)', budgets.costPerDayUsd, usd, kind),
  )
}

// `verb` is the order's name, and the sentences are for a title.
function taskOrder({ live, blocked }, task, verb, done, failed) {
  const about = quoted(titleOf(task))
  const body = { [verb]: { task: task.id, version: live.controls[task.id].version } }
  return { path: 'orders', body, about, done: `${done} ${about}.`, failed: `${failed} ${about}`, blocked }
}

function cancelButton(state, task) {
  if (!state.live.controls[task.id]?.mayCancel) return null
  if (task.gate !== 'parked') return orderButton('Cancel', taskOrder(state, task, 'cancel', 'Cancelled', 'Could not cancel'), { style: 'danger' })
  const order = taskOrder(state, task, 'cancel', 'Discarded the answer to', 'Could not discard the answer to')
  return orderButton('Discard', { ...order, confirm: `Discard the answer to ${order.about}? It will never be delivered.` }, { style: 'danger' })
}

function running(state) {
  const { running, daemon, pauses } = state.live.status
  const line = (task) => {
    const hasEnded = task.state === 'ended'
    const isPaused = pauses.some(({ scope, id }) => scope === 'thread' && id === task.thread)
    const thread = `the thread of ${quoted(titleOf(task))}`
    return row(
      task.run,
      h(`span.dot.${daemon.running && !state.blocked ? 'live' : 'idle'}`),
      [
        runLink('a.title', task.run, title(titleOf(task))),
        hasEnded && reason('It has ended. The daemon takes it from there when it starts.'),
        facts(
          task.watcher,
          appLink(task.link),
          `${hasEnded ? 'took ' : ''}${span(task.elapsedMs)}`,
          task.state === 'running' ? task.activity : !hasEnded && task.state,
        ),
      ],
      !isPaused && !hasEnded && orderButton('Pause thread', pause({ thread: task.thread }, thread, state.blocked)),
      cancelButton(state, task),
    )
  }
  return card('Running', running.length || null, shortList('running', state.lengths, running, line, 'No agent is running.'))
}

function waiting(state) {
  const { waiting, waitingCount } = state.live.status
  const line = (task) =>
    row(
      task.id,
      h('span.dot.warn'),
      [
        h('p.title', title(titleOf(task))),
        reason(task.reason),
        facts(task.watcher, appLink(task.link), task.gate, task.clearsAt && ['clears ', relative(task.clearsAt)]),
      ],
      state.live.controls[task.id]?.mayRunNow && orderButton('Run now', taskOrder(state, task, 'retry', 'Asked to run', 'Could not run')),
      cancelButton(state, task),
    )
  const rows = shortList('waiting', state.lengths, waiting, line, 'Nothing is waiting.')
  const isAllShown = state.lengths.waiting >= waiting.length
  const rest = isAllShown && waitingCount > waiting.length && reason(`These are the oldest ${waiting.length}. \`km-agent-dispatch explain\` lists all.`)
  return card('Waiting', waitingCount || null, rows, rest && h('footer', rest))
}

export const pausedThreads = ({ pauses, pausedByPeers }) => [...pauses.filter(({ scope }) => scope === 'thread').map(({ id }) => id), ...pausedByPeers]

function pauses({ live, lengths, blocked }) {
  const threadTitle = (id) => titleOf({ id, thread: id })
  const line = (pause) => {
    const { scope, id, by, since, link } = pause
    if (by === 'peer') return row(`peer:${id}`, null, [h('p.title', threadTitle(id)), facts('By the peer, who alone can resume it')])
    const [name, about] =
      scope === 'all' ? ['Everything', 'everything']
      : scope === 'watcher' ? [`The watcher ${id}`, `the watcher ${id}`]
      : [title(threadTitle(id)), `the thread of ${quoted(threadTitle(id))}`]
    return row(
      `${scope}:${id}`,
      null,
      [h('p.title', name), facts(by === 'owner' ? 'By you' : 'By its wake budget', dateAndTime(since), appLink(link))],
      orderButton('Resume', unpause(pause, about, blocked)),
    )
  }
  const all = [...live.status.pauses, ...live.status.pausedByPeers.map((id) => ({ id, by: 'peer' }))]
  return all.length > 0 && card('Paused', all.length, shortList('pauses', lengths, all, line))
}

function scheduled({ live, lengths }) {
  const line = ({ name, watcher, description, next: [next, ...later], last, waiting, prompt, link }) =>
    row(name, null, [
      h('p.title', prompt ?? name),
      reason(waiting),
      facts(description, prompt && watcher, appLink(link)),
      h(
        'dl.times',
        [h('dt', 'Next'), h('dd', dateAndTime(next), ', ', relative(next))],
        later.length > 0 && [h('dt', 'Then'), h('dd', later.map((time) => h('p', dateAndTime(time))))],
        last && [h('dt', 'Last'), h('dd', dateAndTime(last.at), ' ', outcomeChip(last.outcome))],
      ),
    ])
  const { schedules } = live.status
  return schedules.length > 0 && card('Scheduled', schedules.length, shortList('schedules', lengths, schedules, line))
}
