// Asking the dashboard's server, and keeping its latest answers.

const RETRY_MS = 3000

// Out of the address bar, where a screenshot would show it, and into what a reload and a new tab can read.
export function takeSecret() {
  if (!location.hash) return
  localStorage.setItem('secret', location.hash.slice(1))
  history.replaceState(null, '', location.pathname + location.search)
}

// Its error has `isRefusal` if the server has said no, and so nothing was done.
export async function ask(path, { body, signal } = {}) {
  const response = await fetch(`/api/${path}`, {
    headers: { 'x-dashboard-secret': localStorage.getItem('secret') ?? '' },
    method: body ? 'POST' : 'GET',
    body: JSON.stringify(body),
    signal,
  }).catch(() => {
    throw new Error("the dashboard's server does not answer")
  })
  if (!response.ok) throw Object.assign(new Error(await response.text()), { isRefusal: response.status < 500 })
  return response.json()
}

// One answer, which is asked for again when its path or its version changes, and soon after an error.
export class Resource {
  data = null
  error = null
  isHeld = false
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

  // While `isHeld`, it only notes what is wanted.
  async want(path, version, isHeld) {
    const wanted = (this.#wanted = { path, version, abort: new AbortController() })
    this.isHeld = isHeld
    // A slow answer is awaited, or it would never arrive.
    if (this.#loading?.path === path) return
    this.#loading?.abort.abort()
    this.#loading = null
    const isCurrent = this.error ? Date.now() < this.#loaded.at + RETRY_MS : this.#loaded?.version === version
    if (isHeld || (isCurrent && !this.isOutdated)) return
    this.#loading = wanted
    const answer = await ask(path, { signal: wanted.abort.signal }).then(
      (data) => ({ data, error: null }),
      (error) => ({ data: null, error: error.message }),
    )
    if (this.#loading !== wanted) return
    ;[this.#loaded, this.#loading] = [{ ...wanted, at: Date.now() }, null]
    Object.assign(this, answer)
    this.#onChange()
  }
}
