// Giving a button's order, and telling what has come of it.

import { hasSettled, uncovered } from './buttons.js'
import { plural } from './format.js'
import { ask } from './server.js'

const TOAST_MS = { done: 4000, failed: 10_000 }
const PATIENCE_MS = 1000

const toast = document.getElementById('toast')
const underWay = new Set()
let toastTimer = 0

// Without a `kind`, it stays until the next.
function tell(text, kind) {
  const [covered, wasShown] = [toast.getBoundingClientRect(), Boolean(toast.textContent)]
  toast.textContent = text
  toast.classList.toggle('failed', kind === 'failed')
  if (wasShown) uncovered(covered)
  clearTimeout(toastTimer)
  if (kind) toastTimer = setTimeout(tell, TOAST_MS[kind], '')
}

function isConfirmed(question) {
  const answer = confirm(question)
  uncovered()
  return answer
}

// `afterwards` gets an undo's report, and brings the page up to date.
export async function give(button, afterwards) {
  const { order: text, blocked } = button.dataset
  const order = JSON.parse(text)
  if (blocked) return tell(blocked, 'failed')
  if (!hasSettled(button)) return tell('That button had just moved or changed, so nothing was done.', 'failed')
  if (underWay.has(text) || (order.confirm && !isConfirmed(order.confirm))) return
  underWay.add(text)
  let undone = null
  try {
    const answer = await send(order)
    undone = answer.lines && { run: order.body.run, lines: answer.lines }
    tell(outcome(order, answer), 'done')
  } catch ({ isRefusal, message }) {
    tell(isRefusal ? `${order.failed}: ${message}.` : `That may still take effect: ${message}.`, 'failed')
  }
  await afterwards(undone)
  underWay.delete(text)
}

async function send({ path, body }) {
  const timer = setTimeout(tell, PATIENCE_MS, 'No answer yet. That may still take effect.')
  const answer = await ask(path, { body }).finally(() => clearTimeout(timer))
  const isWanted = answer.edits && isConfirmed(`It has been edited since, and now reads:\n\n${answer.texts.join('\n\n')}\n\nRun that?`)
  return isWanted ? send({ path, body: { retry: { ...body.retry, edits: answer.edits } } }) : answer
}

function outcome({ done }, { lines, edits, withdrawn }) {
  if (edits) return 'Nothing was asked for.'
  if (withdrawn) return `Asked again, but not for ${plural(withdrawn, 'request')} that ${withdrawn > 1 ? 'are' : 'is'} deleted or withdrawn.`
  return lines?.[0] ?? done
}
