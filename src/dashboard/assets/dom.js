// Builds elements, and patches the page with them. Strings only ever become text nodes.

const SVG_TAGS = new Set(['svg', 'rect'])

// `h('p.note', {lang}, 'text', …)`. Attributes and children that are false, null or undefined are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.')
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag)
  const isGiven = (value) => value != null && value !== false
  const attributes = children[0]?.constructor === Object ? children.shift() : {}
  if (classes.length) element.classList.add(...classes)
  for (const [name, value] of Object.entries(attributes)) if (isGiven(value)) element.setAttribute(name, value)
  element.append(...children.flat(Infinity).filter(isGiven))
  return element
}

// Changes only what differs, so that focus, selection and scroll outlive a refresh.
export function patch(parent, wanted) {
  const identity = (node) => [node.nodeName, node.dataset?.key].join()
  const unused = [...parent.childNodes]
  const nodes = wanted.filter(Boolean).map((next) => {
    const index = unused.findIndex((old) => identity(old) === identity(next))
    return index < 0 ? next : update(unused.splice(index, 1)[0], next)
  })
  for (const node of unused) node.remove()
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null)
  })
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data
    return old
  }
  // Whether a `details` is open is the reader's choice.
  for (const name of old.getAttributeNames()) if (name !== 'open' && !next.hasAttribute(name)) old.removeAttribute(name)
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value)
  patch(old, [...next.childNodes])
  return old
}

// If `draw` removes what has the focus, that goes to the row or card that held it. Never to a neighbour's button, which
// a second press of Enter would reach.
export function keepingFocus(draw) {
  const holders = []
  for (let at = document.activeElement; at && at !== document.body; at = at.parentElement.closest('[tabindex]')) holders.push(at)
  draw()
  if (document.activeElement === document.body) holders.find((holder) => holder.isConnected)?.focus({ preventScroll: true })
}
