// Requests for approval: those that wait, and those that are decided.

import { orderButton } from './buttons.js'
import { h } from './dom.js'
import { chip, dateAndTime, facts, relative } from './format.js'
import { appLink, card, row, runLink, shortList, stackedRow, whenLoaded } from './rows.js'
import { quoted, title, titleOf } from './titles.js'

const STATES = { approved: ['Approved', 'good'], denied: ['Denied', 'bad'], lapsed: ['Lapsed', 'idle'] }

export const askerOf = ({ task, thread, request }) => ({ id: task ?? thread, thread, request })

export function approvalsView(state) {
  const past = (questions) => shortList('decided', state.lengths, questions, decided, 'Nothing has been approved or denied yet.')
  return [h('div.column.whole', waitingQuestions(state), card('Past decisions', null, whenLoaded(state.decisions, past)))]
}

export function waitingQuestions({ live, lengths, blocked }) {
  const line = (question) => {
    const about = `${question.task ? `${callOf(question).tool} for ` : 'the request in '}${quoted(titleOf(askerOf(question)))}`
    const decide = (decision, verb) => {
      const body = { decide: { question: question.id, decision } }
      return { path: 'orders', body, about, done: `${STATES[decision][0]} ${about}.`, failed: `Could not ${verb} ${about}`, blocked }
    }
    return stackedRow(
      question.id,
      h('span.dot.warn'),
      body(question, ['lapses ', relative(question.lapsesAt)]),
      orderButton('Approve', decide('approved', 'approve'), { style: 'framed.approve' }),
      orderButton('Deny', decide('denied', 'deny'), { style: 'framed.danger' }),
    )
  }
  const { questions } = live
  return card('For your approval', questions.length || null, shortList('questions', lengths, questions, line, 'Nothing waits for you.'))
}

function decided(question) {
  return row(question.id, null, body(question, ['asked ', dateAndTime(question.askedAt)]), chip(...STATES[question.state]))
}

// The input is never parsed, which could round a number or drop a repeated key.
function callOf({ text }) {
  const [, tool, input] = text.match(/^(\S*) ?(.*)$/s)
  return { tool, input }
}

function body(question, time) {
  const { task, text, state, run, watcher, link } = question
  const { tool, input } = task ? callOf(question) : {}
  return [
    h('p.title', title(titleOf(askerOf(question)))),
    task
      ? [h('p.reason', `Its run ${state === 'pending' ? 'asks' : 'asked'} to use `, h('code', tool), ' with:'), h('pre.input', input)]
      : h('p.question', text),
    facts(watcher, run && runLink('a', run, 'Open its run'), appLink(link), time),
  ]
}
