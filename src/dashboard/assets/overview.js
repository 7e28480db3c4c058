// The page: health, open work, and history.

import { appLink, button, card, h } from './dom.js'
import { cost, facts, outcomeChip, plural, relative, sentence, span, title, usd } from './format.js'
import { usageCard, usageOn } from './usage.js'

const RUNS_AT_FIRST = 10
// A retry passes these gates, and no others.
const RETRY_PASSES = new Set(['paused', 'wake-budget', 'runner-cooldown', 'typing', 'debounce', 'peer-share', 'not-allowed'])

export function page({ overview, trouble, titles, showsAllRuns }) {
  const status = overview?.status
  const brand = h('h1', h('img', { src: '/icon.svg', alt: '' }), 'Agent dispatch')
  return [
    h('header.top', brand, status && !trouble && switches(status)),
    h('div.banners', { role: 'alert' }, trouble ? banner('bad', ...trouble) : status && banners(status)),
    status &&
      h(
        'main',
        { inert: trouble && '' },
        tiles(overview),
        h('div.column', approvals(status), running(status, titles), waiting(status, titles), history(overview, titles, showsAllRuns)),
        h('div.column', pauses(status, titles), scheduled(status), usageCard(overview), health(status)),
      ),
  ]
}

function switches({ killSwitch, pauses }) {
  const isPaused = pauses.some((pause) => pause.scope === 'all')
  return h(
    'div.actions',
    isPaused ? button('Resume all', { resume: 'all' }, 'framed') : button('Pause all', { pause: 'all' }, 'framed'),
    h(
      'button.framed.switch',
      {
        role: 'switch',
        'aria-checked': String(killSwitch.file),
        title: 'While it is on, nothing starts. Runs finish.',
        'data-toggle': 'kill-switch',
      },
      'Kill switch',
    ),
  )
}

function banner(tone, heading, detail) {
  return h(`p.banner.${tone}`, h('strong', heading), ' ', sentence(detail ?? ''))
}

function banners({ daemon, tab, config, killSwitch }) {
  const cause = killSwitch.file ? 'Runs finish, and nothing new starts.' : killSwitch.reason
  return [
    !daemon.running && banner('bad', 'The daemon is not running.', 'Requests wait until you start it. This is its last saved state.'),
    (killSwitch.on || killSwitch.file) && banner('warn', 'The kill switch is on.', cause),
    tab?.connected === false && banner('warn', 'No tab is connected.', tab.reason),
    config.error && banner('bad', 'The config has an error, so the last good one applies.', config.error),
    config.restartFor?.length > 0 && banner('warn', 'Restart the daemon to apply:', config.restartFor.join(', ')),
  ]
}

function tiles({ status, usage, days }) {
  const { budgets, waitingCount, heldCount } = status
  const today = usageOn(days.at(-1), usage)
  const kind = today.notionalUsd === 0 ? '' : today.billedUsd > 0 ? ', partly notional' : ', notional'
  const tile = (label, value, note, meter) => h('div.tile', h('h2', label), h('p', h('b', value), ' ', note), meter)
  const budget = (label, { used, limit }, show = String) => {
    if (limit == null) return tile(label, show(used))
    const meter = h('progress.live', { value: used, max: limit, 'aria-label': label })
    return tile(label, show(used), `of ${show(limit)}`, meter)
  }
  return h(
    'div.tiles',
    budget('Slots in use', budgets.maxConcurrent),
    tile('Waiting', waitingCount, heldCount > 0 && `(${heldCount} paused)`),
    budget('Runs in the last hour', budgets.runsPerHour),
    budget(`Cost today${kind}`, budgets.costPerDayUsd, usd),
  )
}

function list(rows, whenEmpty) {
  return rows.length ? h('ul.rows', rows) : h('p.empty', whenEmpty)
}

function row(key, mark, body, ...actions) {
  return h('li', { 'data-key': key }, mark, h('div.body', body), h('div.actions', actions))
}

function approvals({ approvals }) {
  const line = ({ id, request, watcher, peer, lapsesAt }) =>
    row(
      id,
      h('span.dot.warn'),
      [h(peer ? 'p.request' : 'pre', request), facts(watcher, peer && `with ${peer}`, ['lapses ', relative(lapsesAt)])],
      button('Approve', { approve: id }),
      button('Deny', { deny: id }, 'danger'),
    )
  return approvals.length > 0 && card('For your approval', approvals.length, list(approvals.map(line)))
}

function running({ running, daemon }, titles) {
  const line = (task) =>
    row(
      task.run,
      h(`span.dot.${daemon.running ? 'live' : 'idle'}`),
      [
        button(title(titles, task.id, task.thread), { show: task.run }, 'title'),
        facts(task.watcher, appLink(task.link), span(task.elapsedMs), task.state === 'running' ? task.activity : task.state),
      ],
      button('Pause thread', { pause: { thread: task.id } }),
      task.state !== 'stopping' && button('Cancel', { cancel: task.id }, 'danger'),
    )
  return card('Running', running.length || null, list(running.map(line), 'No agent is running.'))
}

function waiting({ waiting, waitingCount }, titles) {
  const buttons = (task) => [
    RETRY_PASSES.has(task.gate) && button('Run now', { retry: task.id }),
    task.gate === 'parked'
      ? button('Discard', { cancel: task.id, confirm: 'Discard this answer? It will never be delivered.' }, 'danger')
      : button('Cancel', { cancel: task.id }, 'danger'),
  ]
  const line = (task) =>
    row(
      task.id,
      h('span.dot.warn'),
      [
        h('p.title', title(titles, task.id, task.thread)),
        h('p.reason', sentence(task.reason)),
        facts(task.watcher, appLink(task.link), task.gate, task.clearsAt && ['clears ', relative(task.clearsAt)]),
      ],
      // A query's row that is still being written has no thread, and is no task to steer yet.
      ...(task.thread ? buttons(task) : []),
    )
  const unlisted = waitingCount - waiting.length
  const more = unlisted > 0 && h('footer', `And ${unlisted} more, which the command explain lists.`)
  return card('Waiting', waitingCount || null, list(waiting.map(line), 'Nothing is waiting.'), more)
}

function pauses({ pauses, pausedByPeers }, titles) {
  const line = ({ scope, id, by, since, link }) =>
    row(
      `${scope}:${id}`,
      null,
      [
        h('p.title', scope === 'thread' ? title(titles, id) : scope === 'all' ? 'Everything' : `The watcher ${id}`),
        facts([by === 'owner' ? 'By you, ' : 'By its wake budget, ', relative(since)], appLink(link)),
      ],
      button('Resume', { resume: scope === 'all' ? 'all' : { [scope]: id } }),
    )
  const byPeer = (id) => row(`peer:${id}`, null, [h('p.title', title(titles, id)), facts('By the peer, who alone can resume it')])
  const rows = [...pauses.map(line), ...pausedByPeers.map(byPeer)]
  return rows.length > 0 && card('Paused', rows.length, list(rows))
}

function scheduled({ schedules }) {
  const line = ({ name, watcher, description, next, last, waiting, prompt, link }) =>
    row(
      name,
      null,
      [
        h('p.title', prompt ?? name),
        waiting && h('p.reason', sentence(waiting)),
        facts(description),
        facts(['Next ', relative(next[0])], prompt && watcher, appLink(link)),
      ],
      last && outcomeChip(last.outcome),
    )
  return schedules.length > 0 && card('Scheduled', schedules.length, list(schedules.map(line)))
}

function history({ runs, status }, titles, showsAll) {
  const open = new Set([...status.running, ...status.waiting].map((task) => task.id))
  const past = runs.filter((run) => run.outcome !== 'running')
  const canRetry = (run) =>
    run.outcome !== 'done' && !open.has(run.task) && runs.find((other) => other.task === run.task) === run
  const line = (run) =>
    row(
      run.id,
      null,
      [
        button(title(titles, run.task, run.thread), { show: run.id }, 'title'),
        run.error && h('p.reason', sentence(run.error)),
        facts(run.watcher, appLink(run.link), relative(run.startedAt), run.endedAt && `took ${span(run.durationMs)}`, cost(run)),
      ],
      canRetry(run) && button('Retry', { retry: run.task }),
      outcomeChip(run.outcome),
    )
  const toggle = button(showsAll ? 'Show fewer' : `Show the last ${plural(past.length, 'run')}`, { toggleRuns: true })
  const shown = showsAll ? past : past.slice(0, RUNS_AT_FIRST)
  const rows = list(shown.map(line), 'No run has finished yet. To start one, link to a watched page in your notes.')
  return card('History', null, rows, past.length > RUNS_AT_FIRST && h('footer', toggle))
}

function health({ daemon, tab, push, sweeps, cooldowns, watchers, pauses }) {
  const line = (key, tone, name, value, ...details) =>
    h(
      'li',
      { 'data-key': key },
      h(`span.dot.${tone}`),
      h('span.name', name),
      h('span.value', value),
      details.flat().map((detail) => detail && h('p.reason', sentence(detail))),
    )
  const sweep = ({ source, outcome, at, reason, problems }) => {
    const troubles = Object.entries(problems).map(([watcher, problem]) => `${watcher}: ${problem}`)
    const tone = !daemon.running ? 'idle' : outcome === 'ok' && !troubles.length ? 'good' : 'warn'
    const value = [outcome !== 'ok' && `${outcome} `, relative(at)]
    return line(`sweep:${source}`, tone, `Last ${source} sweep`, value, reason, troubles)
  }
  const cooldown = ({ runner, model, until, cause }) =>
    line(`rest:${runner}:${model}`, 'warn', model ? `${runner} (${model} model)` : runner, ['retries ', relative(until)], cause)
  const watcher = ({ name }) => {
    const isPaused = pauses.some((pause) => pause.scope === 'watcher' && pause.id === name)
    const action = isPaused ? button('Resume', { resume: { watcher: name } }) : button('Pause', { pause: { watcher: name } })
    return line(`watcher:${name}`, isPaused ? 'warn' : daemon.running ? 'good' : 'idle', `Watcher ${name}`, action)
  }
  const lines = [
    daemon.running
      ? line('daemon', 'good', 'Daemon', ['started ', relative(daemon.since)])
      : line('daemon', 'bad', 'Daemon', 'not running'),
    tab && line('tab', tab.connected ? 'good' : 'warn', 'Tab', tab.connected ? 'connected' : 'not connected'),
    push && line('push', push.on ? 'good' : 'idle', 'Push', push.on ? 'on' : 'off', push.reason),
    sweeps.map(sweep),
    cooldowns.map(cooldown),
    watchers.map(watcher),
  ]
  return card('Health', `version ${daemon.version}`, h('ul.health', lines))
}
