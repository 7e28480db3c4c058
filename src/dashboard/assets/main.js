// Asks the server while the page is visible, draws its answers, and carries out the buttons.

import { patch } from './dom.js'
import { page } from './overview.js'
import { transcript } from './transcript.js'

const REFRESH_MS = 1000
// Without a daemon, each question opens the store.
const SLOW_REFRESH_MS = 5000
const TITLES_MS = 30_000
const TOAST_MS = 6000

const [root, dialog, toast] = ['page', 'transcript', 'toast'].map((id) => document.getElementById(id))
const state = { overview: null, trouble: null, titles: new Map(), showsAllRuns: false, shown: null }
let [refreshTimer, toastTimer, latestRefresh, titlesAskedAt] = [0, 0, 0, 0]

// Out of the address bar, where a screenshot would show it, and into what outlives a reload.
function takeSecret() {
  if (location.hash) sessionStorage.setItem('secret', location.hash.slice(1))
  history.replaceState(null, '', '/')
}

async function ask(path, body) {
  const headers = { 'x-dashboard-secret': sessionStorage.getItem('secret') ?? '' }
  const request = fetch(`/api/${path}`, { headers, method: body ? 'POST' : 'GET', body: JSON.stringify(body) })
  const response = await request.catch(() => {
    const error = new Error('Start it again with km-agent-dispatch dashboard, and use the new address.')
    throw Object.assign(error, { heading: 'The dashboard has stopped.' })
  })
  if (!response.ok) throw new Error(await response.text())
  return response.json()
}

function draw() {
  patch(root, page(state))
  if (state.shown) patch(dialog, transcript(state.shown, state.titles))
}

async function refresh() {
  clearTimeout(refreshTimer)
  const turn = ++latestRefresh
  if (document.hidden) return
  const news = await ask('overview').then(
    (overview) => ({ overview, trouble: null }),
    (error) => ({ trouble: [error.heading ?? 'The status cannot be read.', error.message] }),
  )
  if (turn !== latestRefresh) return
  Object.assign(state, news)
  const isLive = !state.trouble && state.overview.status.daemon.running
  refreshTimer = setTimeout(refresh, isLive ? REFRESH_MS : SLOW_REFRESH_MS)
  draw()
  if (state.trouble) return
  loadTitles()
  if (state.shown && !state.shown.run?.endedAt) loadTranscript()
}

async function loadTitles() {
  const { status, runs } = state.overview
  const threads = status.pauses.filter((pause) => pause.scope === 'thread')
  const ids = [...status.running, ...status.waiting, ...threads].map(({ id }) => id).concat(runs.map((run) => run.task))
  const unasked = ids.filter((id) => !state.titles.has(id))
  if (!ids.length || (!unasked.length && Date.now() - titlesAskedAt < TITLES_MS)) return
  titlesAskedAt = Date.now()
  for (const id of unasked) state.titles.set(id, '')
  // Without a tab the ids stand in, and the page already says that there is none.
  const titles = await ask('titles', ids).catch(() => ({}))
  for (const [id, text] of Object.entries(titles)) state.titles.set(id, text)
  draw()
}

async function loadTranscript() {
  const { id } = state.shown
  const loaded = await ask(`runs/${id}`).catch((error) => ({ logError: error.message }))
  if (state.shown?.id !== id || state.shown.run?.endedAt) return
  state.shown = { id, ...loaded }
  draw()
}

async function steer(action) {
  const { message, failed } = await ask('actions', action).catch((error) => ({ message: error.message, failed: true }))
  toast.textContent = message
  toast.classList.toggle('failed', Boolean(failed))
  clearTimeout(toastTimer)
  toastTimer = setTimeout(() => (toast.textContent = ''), TOAST_MS)
  refresh()
}

function act({ show, close, toggleRuns, confirm: question, ...action }) {
  if (show) {
    state.shown = { id: show }
    draw()
    dialog.showModal()
    loadTranscript()
  } else if (close) {
    dialog.close()
  } else if (toggleRuns) {
    state.showsAllRuns = !state.showsAllRuns
    draw()
  } else if (!question || confirm(question)) {
    steer(action)
  }
}

document.addEventListener('click', ({ target }) => {
  const pressed = target.closest('button')
  if (pressed?.dataset.toggle) steer({ [pressed.dataset.toggle]: pressed.getAttribute('aria-checked') !== 'true' })
  else if (pressed) act(JSON.parse(pressed.dataset.action))
})
dialog.addEventListener('pointerdown', ({ target }) => target === dialog && dialog.close())
dialog.addEventListener('close', () => {
  if (!dialog.open) state.shown = null
})
document.addEventListener('visibilitychange', refresh)
addEventListener('hashchange', () => {
  takeSecret()
  refresh()
})
takeSecret()
refresh()
