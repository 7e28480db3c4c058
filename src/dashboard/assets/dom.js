// Builds elements, and patches the page with them. Strings only ever become text nodes.

const SVG_TAGS = new Set(['svg', 'rect'])

// `h('p.note', {title}, 'text', …)`. Attributes and children that are false, null or undefined are left out.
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
  // A button is known by its action, so that a press never lands on another one.
  const identity = (node) => [node.nodeName, node.dataset?.key, node.dataset?.action].join()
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

// `main.js` carries out the action.
export function button(label, action, style = 'plain') {
  return h(`button.${style}`, { 'data-action': JSON.stringify(action) }, label)
}

export function appLink(href) {
  const isWeb = /^https?:\/\//i.test(href ?? '')
  return isWeb && h('a', { href, target: '_blank', rel: 'noreferrer' }, 'Open in notes')
}

export function card(title, aside, ...content) {
  const heading = h('header', h('h2', title), aside != null && h('span.aside', aside))
  return h('section.card', { 'aria-label': title, 'data-key': title }, heading, content)
}
