// One run: its request and answer, what it changed, and its steps.

import { banner } from './banners.js'
import { orderButton } from './buttons.js'
import { h } from './dom.js'
import { UNDELIVERED, cost, count, dateAndTime, facts, outcomeChip, plural, span } from './format.js'
import { appLink, reason, whenLoaded } from './rows.js'
import { quoted, title, titleOf } from './titles.js'

const OPS = { create: 'Added a block', update: 'Edited a block', move: 'Moved a block', delete: 'Deleted a block', restore: 'Restored a block' }

export function transcript(state) {
  const page = /^[0-7][\dA-Z]{25}$/i.test(state.address.run) ? state.run : { error: 'the address names no run' }
  const { run, request } = (!page.isOutdated && page.data) || {}
  const text = run && (request?.trim().split('\n')[0] || titleOf({ ...run, id: run.task }))
  const close = h('button.framed', { 'data-close': '' }, 'Close')
  return [
    h('header', h('h2', run ? title(text) : 'Transcript'), close, run && summary(page.data)),
    h('div.content', { tabindex: 0, role: 'group', 'aria-label': 'The run' }, whenLoaded(page, (data) => content(data, text, state))),
  ]
}

function summary({ run, outcome }) {
  const tokens = run.inputTokens > 0 && `${count(run.inputTokens)} tokens in, ${count(run.outputTokens)} out`
  const spent = run.endedAt ? [`took ${span(run.durationMs)}`, tokens, cost(run)] : []
  const runner = [run.executor, run.model].filter(Boolean).join(' ')
  return h('div.summary', outcomeChip(outcome), facts(runner, ['started ', dateAndTime(run.startedAt)], ...spent, appLink(run.link)))
}

const part = (name, ...content) => h('section', { 'aria-label': name, 'data-key': name, tabindex: -1 }, h('h3', name), content)

function content({ run, request, log, logError }, text, state) {
  const hasFailed = run.endedAt && run.outcome !== 'done'
  const { prompt, entries = [], answer, stderr, resumeCommand } = log ?? {}
  return [
    state.trouble && banner('bad', null, 'The daemon does not answer, so this may be out of date'),
    run.error && banner('bad', null, run.error),
    run.undelivered && banner('warn', null, UNDELIVERED[run.undelivered]),
    run.denied.map(({ tool, key }) => banner('warn', null, `${tool} was denied. See \`runner.${key}\` in the config.`)),
    logError && banner('warn', null, `There is no transcript: ${logError}`),
    request && (request.trim() !== text || text.length > 120) && part('Request', h('p.request', request)),
    answer && part(hasFailed ? 'Partial answer' : 'Answer', h('p.answer', answer)),
    hasFailed && stderr && part('Standard error', h('pre', stderr)),
    log && changes(run, text, state),
    entries.length > 0 && part('Steps', h('ol.steps', entries.map(step))),
    log && h('details.prompt', h('summary', 'Prompt'), h('pre', prompt)),
    resumeCommand && part('Resume by hand', h('pre.copy', resumeCommand)),
  ]
}

function changes(run, text, { changes: { data, error, isOutdated }, undone, blocked }) {
  if (isOutdated || !(error || data?.sections.length)) return null
  if (error) return part('Changes', reason(`They cannot be shown: ${error}`))
  const what = `${plural(data.undoable, 'change')} to your notes`
  const order = {
    path: 'undo',
    body: { run: run.id, undoable: data.undoable },
    confirm: `Undo ${what}, made for ${quoted(text)}? A block that has been edited since is left as it is.`,
    failed: 'Could not undo',
    blocked,
  }
  return part(
    'Changes',
    run.endedAt && data.undoable > 0 && orderButton(`Undo ${what}`, order, { style: 'framed.undo', key: 'undo' }),
    undone?.run === run.id && h('div.banner.live', { 'data-key': 'undone' }, undone.lines.map((line) => h('p', line))),
    data.sections.map(diff),
    data.linesLeftOut > 0 && reason(`${plural(data.linesLeftOut, 'line')} more are in \`km-agent-dispatch changes ${run.id}\`.`),
    reason(data.caveat),
  )
}

function diff({ op, name, state, lines }) {
  const heading = [op ? OPS[op] : ['The branch ', h('code', name)], state && h('span.aside', ` (${state})`)]
  return h('figure.diff', h('figcaption', heading), lines.length > 0 && h('pre', lines.map(([kind, text]) => h(`span.${kind}`, `${text}\n`))))
}

function step({ kind, name, text }) {
  const folded = (label) => h('details', h('summary', h('b', label), ' ', h('code', text.slice(0, 200))), h('pre', text))
  if (kind === 'tool') return h('li.tool', folded(name))
  if (kind === 'result') return h('li.result', folded(name || 'result'))
  return h(kind === 'note' ? 'li.note' : 'li.text', text)
}
