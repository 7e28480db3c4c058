// One run: its prompt, its steps and its answer.

import { appLink, button, h } from './dom.js'
import { cost, count, facts, outcomeChip, relative, sentence, span, title } from './format.js'

export function transcript(shown, titles) {
  const { run, log, logError } = shown
  const heading = h('h2', run ? title(titles, run.task, run.thread) : 'Transcript')
  return [
    h('header', heading, button('Close', { close: true }, 'framed'), run && summary(run)),
    h(
      'div.content',
      run?.error && h('p.banner.bad', sentence(run.error)),
      run?.denied?.map(({ tool, key }) => h('p.banner.warn', `${tool} was denied. See runner.${key} in the config.`)),
      logError && h('p.banner.warn', `There is no transcript: ${logError}`),
      log && parts(log, run),
    ),
  ]
}

function summary(run) {
  const tokens = run.inputTokens > 0 && `${count(run.inputTokens)} tokens in, ${count(run.outputTokens)} out`
  const spent = run.endedAt ? [`took ${span(run.durationMs)}`, tokens, cost(run)] : []
  const runner = [run.executor, run.model].filter(Boolean).join(' ')
  return h('div.summary', outcomeChip(run.outcome), facts(runner, relative(run.startedAt), ...spent, appLink(run.link)))
}

function parts({ prompt, entries, answer, resumeCommand }, { outcome }) {
  const part = (name, content) => h('section', { 'data-key': name }, h('h3', name), content)
  return [
    h('details.prompt', h('summary', 'Prompt'), h('pre', prompt)),
    entries.length > 0 && part('Steps', h('ol.steps', entries.map(step))),
    answer && part(outcome === 'done' || outcome === 'running' ? 'Answer' : 'Partial answer', h('p.answer', answer)),
    resumeCommand && part('Resume by hand', h('pre.command', resumeCommand)),
  ]
}

function step({ kind, name, text }) {
  const folded = (label) => h('details', h('summary', h('b', label), ' ', h('code', text.slice(0, 200))), h('pre', text))
  if (kind === 'tool') return h('li.tool', folded(name))
  if (kind === 'result') return h('li.result', folded(name || 'result'))
  return h(kind === 'note' ? 'li.note' : 'li.text', text)
}
