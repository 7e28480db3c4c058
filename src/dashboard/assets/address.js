// The address holds the view, the history's filters and the open run, so that Back and a reload work.

export const VIEWS = { overview: 'Overview', history: 'History', approvals: 'Approvals', worktrees: 'Worktrees' }
export const FILTERS = ['q', 'outcome', 'watcher', 'from', 'to']

export function address() {
  const given = Object.fromEntries(new URLSearchParams(location.search))
  return { ...given, view: Object.hasOwn(VIEWS, given.view) ? given.view : 'overview' }
}

// Empty values are left out.
export function query(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)))
  return text && `?${text}`
}

export function href({ view, ...rest }) {
  return `/${query({ view: view !== 'overview' && view, ...rest })}`
}

export const hrefWith = (changes) => href({ ...address(), ...changes })

export function historyQuery(values) {
  return query(Object.fromEntries([...FILTERS, 'page'].map((name) => [name, values[name]])))
}
