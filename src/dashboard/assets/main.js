// Asks the server while the page is visible, draws its answers, and carries out the buttons.

import { FILTERS, VIEWS, address, historyQuery, hrefWith } from './address.js'
import { banners, top } from './banners.js'
import { settling, uncovered } from './buttons.js'
import { h, keepingFocus, patch } from './dom.js'
import { historyView } from './history.js'
import { give } from './orders.js'
import { overviewView, pausedThreads } from './overview.js'
import { approvalsView, askerOf } from './questions.js'
import { Resource, ask, takeSecret } from './server.js'
import { loadTitles } from './titles.js'
import { transcript } from './transcript.js'
import { worktreesView } from './worktrees.js'

const POLL_MS = 1000
// Without a daemon, each question opens the store.
const SLOW_POLL_MS = 5000
// The server gives up on the daemon sooner.
const POLL_TIMEOUT_MS = 5000
// For what changes with no word from the daemon, such as a worktree.
const RELOAD_MS = 60_000
const TYPING_PAUSE_MS = 250

const DRAW = { overview: overviewView, history: historyView, approvals: approvalsView, worktrees: worktreesView }
const [root, sheet, toast] = ['page', 'transcript', 'toast'].map((id) => document.getElementById(id))
const dialog = sheet.parentElement
const resources = ['latest', 'history', 'decisions', 'worktrees', 'run', 'changes'].map((name) => [name, new Resource(update)])
const state = {
  ...Object.fromEntries(resources),
  address: null,
  // The last answer, when it came, and why there has been none since.
  live: null,
  heardAt: 0,
  trouble: null,
  // Why no order can be given now.
  blocked: null,
  hasSwitchFile: null,
  lengths: {},
  undone: null,
}
let [pollTimer, typingTimer, latestPoll, ordersGiven] = [0, 0, 0, 0]

const pollInterval = () => (state.live?.status.daemon.running === false ? SLOW_POLL_MS : POLL_MS)

function draw() {
  const { view, run } = state.address
  // As when the page was hidden, or the machine asleep.
  const isOld = Date.now() - state.heardAt > pollInterval() + POLL_TIMEOUT_MS
  state.blocked = state.trouble || isOld ? 'This is not up to date, so nothing can be changed from it.' : null
  document.title = `${VIEWS[view]} · Agent dispatch`
  const drawAll = () => {
    patch(root, [top(state), banners(state), h('main', { tabindex: -1 }, state.live && DRAW[view](state))])
    if (run) patch(sheet, transcript(state))
    if (Boolean(run) !== dialog.open) {
      // An open dialog covers all that is outside it.
      ;(run ? dialog : document.body).append(toast)
      run ? dialog.showModal() : dialog.close()
    }
  }
  keepingFocus(() => settling(drawAll))
  // A field that is being typed in is ahead of the address.
  for (const field of filterFields()) if (field !== document.activeElement && !typingTimer) show(field)
}

const filterFields = () => [...root.querySelectorAll('.filters [name]')]
const show = (field) => (field.value = state.address[field.name] ?? '')

// Asks for what the view needs, and draws.
function update() {
  const { live, address: { view, run } } = state
  if (live) {
    const version = [live.historyVersion, live.questions.map(({ id }) => id), ordersGiven, Math.floor(Date.now() / RELOAD_MS)].join()
    const want = (resource, path, isLive) => resource.want(path, isLive ? latestPoll : version, Boolean(state.trouble))
    if (view === 'overview') want(state.latest, 'history')
    if (view === 'history') want(state.history, `history${historyQuery(state.address)}`)
    if (view === 'approvals') want(state.decisions, 'decisions')
    if (view === 'worktrees') want(state.worktrees, 'worktrees')
    if (run) {
      const isLive = live.status.running.some((task) => task.run === run && task.state !== 'ended')
      want(state.run, `runs/${encodeURIComponent(run)}`, isLive)
      want(state.changes, `runs/${encodeURIComponent(run)}/changes`, isLive)
    }
    if (!state.trouble) loadTitles(tasksShown()).then((hasNews) => hasNews && draw())
  }
  draw()
}

function tasksShown() {
  const { live, latest, history, decisions } = state
  const untitled = [latest, history].flatMap(({ data }) => data?.entries ?? []).filter(({ request }) => !request)
  return [
    ...live.status.running,
    ...live.status.waiting,
    ...pausedThreads(live.status).map((id) => ({ id, thread: id })),
    ...[...live.questions, ...(decisions.data ?? [])].map(askerOf),
    ...untitled.map(({ task, thread }) => ({ id: task, thread })),
  ]
}

async function poll() {
  clearTimeout(pollTimer)
  const turn = ++latestPoll
  if (document.hidden) return
  // What is shown may have grown old while no timer ran.
  if (Date.now() - state.heardAt > 2 * pollInterval()) draw()
  const failure = ({ isRefusal, message }) => (isRefusal ? { kind: 'unreadable', error: message } : { kind: 'no-server' })
  const news = await ask('live', { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) }).catch(failure)
  if (turn !== latestPoll) return
  state.hasSwitchFile = news.hasSwitchFile ?? state.hasSwitchFile
  Object.assign(state, news.kind === 'answer' ? { live: news, heardAt: Date.now(), trouble: null } : { trouble: news })
  pollTimer = setTimeout(poll, pollInterval())
  update()
}

function afterOrder(undone) {
  state.undone = undone ?? state.undone
  ordersGiven++
  return poll()
}

function go(href, { replace = false, entry = null } = {}) {
  if (new URL(href, location).href !== location.href) history[replace ? 'replaceState' : 'pushState'](entry, '', href)
  arrive()
}

function arrive() {
  state.address = address()
  update()
}

function follow(link) {
  const opensRun = new URL(link.href).searchParams.has('run')
  go(link.href, { entry: { opensRun } })
  if (opensRun) return
  scrollTo(0, 0)
  if (!link.closest('.top')) focusView()
}

const focusView = () => root.querySelector('main').focus({ preventScroll: true })

// Closing undoes the opening, so that Back then leaves the list and does not open the run again.
function closeRun() {
  if (history.state?.opensRun) history.back()
  else go(hrefWith({ run: null }), { replace: true })
}

function applyFilters() {
  clearTimeout(typingTimer)
  typingTimer = 0
  const values = Object.fromEntries(filterFields().map(({ name, value }) => [name, value]))
  const changed = FILTERS.filter((name) => name in values && values[name] !== (state.address[name] ?? '')).join()
  // One step back undoes a whole search, and not its last letter.
  if (changed) go(hrefWith({ ...values, page: null }), { replace: history.state?.changed === changed, entry: { changed } })
}

document.addEventListener('click', (event) => {
  const { target, detail: clicks, metaKey, ctrlKey, shiftKey, altKey } = event
  const [button, link] = [target.closest('button'), target.closest('a[href^="/"]')]
  if (link && !(metaKey || ctrlKey || shiftKey || altKey)) {
    event.preventDefault()
    if (clicks < 2) follow(link)
  } else if (button?.dataset.list) {
    state.lengths[button.dataset.list] = Number(button.dataset.length)
    draw()
  } else if (button && clicks < 2) {
    button.dataset.order ? give(button, afterOrder) : dialog.close()
  }
})
// A key that is held down presses a button again and again.
document.addEventListener('keydown', (event) => event.repeat && event.key === 'Enter' && event.preventDefault())
root.addEventListener('input', () => {
  clearTimeout(typingTimer)
  typingTimer = setTimeout(applyFilters, TYPING_PAUSE_MS)
})
root.addEventListener('submit', (event) => event.preventDefault())
dialog.addEventListener('click', ({ target, detail }) => target === dialog && detail < 2 && dialog.close())
dialog.addEventListener('close', () => {
  uncovered()
  // After a reload, no link has opened it.
  if (!root.contains(document.activeElement)) focusView()
  if (dialog.open || !state.address.run) return
  // At once, or a refresh before the address has changed would open it again.
  state.address = { ...state.address, run: null }
  document.body.append(toast)
  closeRun()
})
document.addEventListener('visibilitychange', poll)
addEventListener('popstate', () => {
  arrive()
  filterFields().forEach(show)
})
addEventListener('hashchange', () => {
  takeSecret()
  poll()
})
takeSecret()
state.address = address()
poll()
