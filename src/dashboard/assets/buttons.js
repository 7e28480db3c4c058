// Buttons that give an order, and the rule that a press counts only on one that has stood still.

import { h } from './dom.js'

// Longer than a slow double click, and than it takes to see that a row has moved.
const SETTLE_MS = 700
const TOLERANCE_PX = 3

const readyAt = new WeakMap()
let settleTimer = 0

// `order` has the request (`path`, `body`), what it is `about`, the sentences for `done` and `failed`, and perhaps a
// question to `confirm`. A `blocked` button says why it does nothing.
export function orderButton(label, { blocked, ...order }, { style = 'plain', key = label, ...attributes } = {}) {
  const name = order.about && `${label}: ${order.about}`
  const data = { 'data-key': key, 'data-order': JSON.stringify(order), 'data-blocked': blocked || null }
  return h(`button.${style}`, { 'aria-label': name, ...data, ...attributes }, label)
}

// A button that `draw` adds, moves or gives another order takes no press for a moment.
export function settling(draw) {
  const look = (button) => ({ order: button.dataset.order, box: button.getBoundingClientRect() })
  const before = new Map(allButtons().map((button) => [button, look(button)]))
  draw()
  for (const button of allButtons()) {
    const [old, { order, box }] = [before.get(button), look(button)]
    const hasMoved = old?.order !== order || Math.hypot(box.x - old.box.x, box.y - old.box.y) > TOLERANCE_PX
    if (hasMoved) readyAt.set(button, performance.now() + SETTLE_MS)
  }
  markUnready()
}

// The same for those that were covered until now, by something in this box or by a dialog.
export function uncovered(cover) {
  for (const button of allButtons()) {
    const box = button.getBoundingClientRect()
    const wasCovered = !cover || (box.bottom > cover.top && box.top < cover.bottom && box.right > cover.left && box.left < cover.right)
    if (wasCovered) readyAt.set(button, performance.now() + SETTLE_MS)
  }
  markUnready()
}

export const hasSettled = (button) => performance.now() >= readyAt.get(button)

const allButtons = () => [...document.querySelectorAll('[data-order]')]

function markUnready() {
  clearTimeout(settleTimer)
  for (const button of allButtons()) button.ariaDisabled = button.dataset.blocked || !hasSettled(button) ? 'true' : null
  if (!allButtons().every(hasSettled)) settleTimer = setTimeout(markUnready, SETTLE_MS / 7)
}
