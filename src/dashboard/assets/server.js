// Asking the dashboard's server, and keeping its latest answers.

// Out of the address bar, where a screenshot would show it, and into what a reload and a new tab can read.
export function takeSecret() {
  if (!location.hash) return
  localStorage.setItem('secret', location.hash.slice(1))
  history.replaceState(null, '', location.pathname + location.search)
}

// Its error has `isRefusal` if the server has answered, and so nothing was done.
export async function ask(path, { body, timeoutMs } = {}) {
  const response = await fetch(`/api/${path}`, {
    headers: { 'x-dashboard-secret': localStorage.getItem('secret') ?? '' },
    method: body ? 'POST' : 'GET',
    body: JSON.stringify(body),
    signal: timeoutMs && AbortSignal.timeout(timeoutMs),
  }).catch(() => {
    throw new Error("the dashboard's server does not answer")
  })
  if (!response.ok) throw Object.assign(new Error(await response.text()), { isRefusal: true })
  return response.json()
}

// One answer, which is asked for again when its path or its version changes.
export class Resource {
  data = null
  error = null
  #onChange
  #wanted = null
  #loaded = null
  #loading = null

  constructor(onChange) {
    this.#onChange = onChange
  }

  // What it holds is for another path.
  get isOutdated() {
    return this.#wanted?.path !== this.#loaded?.path
  }

  async want(path, version) {
    const wanted = (this.#wanted = { path, version })
    // A slow answer is awaited, or it would never arrive.
    if (this.#loading?.path === path) return
    this.#loading = null
    if (this.#loaded?.path === path && this.#loaded.version === version) return
    this.#loading = wanted
    const answer = await ask(path).then((data) => ({ data, error: null }), (error) => ({ data: null, error: error.message }))
    if (this.#loading !== wanted) return
    ;[this.#loaded, this.#loading] = [wanted, null]
    Object.assign(this, answer)
    this.#onChange()
  }
}
