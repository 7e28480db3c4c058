// A loopback server that executes GitHub's schema over a `Model`.

import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'

import { Model, Refusal, VIEWER } from './model.mjs'
import { graphql, isConnection, measure, schema } from './schema.mjs'

export const TOKEN = 'ghp_0nlyF0rTheL00pbackServer'

const documents = new Map()

export class GitHub extends Model {
  // Each has `name`, `isMutation`, `variables`, `cost`, `at` and the `status` of its answer.
  requests = []
  // What no client should send, and fields that the model lacks. A test fails if there is any.
  faults = []
  // Whose each valid token is.
  logins = { [TOKEN]: VIEWER }
  // May answer a request with `{status, headers, body}` or 'hang up'. `execute()` gives the true answer.
  intercept = (request, execute) => execute()

  async listen() {
    this.server = createServer((request, response) => this.#serve(request, response).catch(() => response.destroy()))
    await once(this.server.listen(0, '127.0.0.1'), 'listening')
    this.url = `http://127.0.0.1:${this.server.address().port}/api/graphql`
    return this
  }

  close() {
    this.server.close().closeAllConnections()
  }

  async #serve(incoming, response) {
    const sent = await text(incoming)
    let answer
    try {
      answer = await this.#answer(incoming, JSON.parse(sent))
    } catch (error) {
      this.faults.push(error.message)
      answer = { body: { errors: [{ message: error.message }] } }
    }
    if (answer === 'hang up') return response.destroy()
    response.writeHead(answer.status ?? 200, { 'content-type': 'application/json', ...answer.headers })
    response.end(typeof answer.body === 'string' ? answer.body : JSON.stringify(answer.body))
  }

  async #answer({ method, url, headers }, { query, variables, operationName }) {
    if (method !== 'POST' || url !== '/api/graphql') throw new Error(`there is no ${method} ${url}`)
    if (!headers['user-agent']) throw new Error('a User-Agent is required')
    if (!documents.has(query)) documents.set(query, validated(query))
    const document = documents.get(query)
    const operation = graphql.getOperationAST(document, operationName)
    const { coerced, errors } = graphql.getVariableValues(schema, operation.variableDefinitions, variables ?? {})
    if (errors) throw errors[0]
    const { cost, nodes, faults } = measure(document, operation, coerced)
    if (faults.length > 0) throw new Error(faults.join('; '))

    const isMutation = operation.operation === 'mutation'
    const request = { name: operation.name?.value, isMutation, variables: coerced, cost, at: Date.now() }
    this.requests.push(request)
    const viewer = this.logins[headers.authorization?.replace(/^(bearer|token) /i, '')]
    if (!viewer) return { status: 401, body: { message: 'Bad credentials' } }
    const reset = Math.ceil(Date.now() / 1000) + 3600
    const rateLimit = { cost, nodeCount: nodes, limit: 5000, remaining: 4000, resetAt: new Date(reset * 1000) }
    const rootValue = { ...this.root(), rateLimit }
    return this.intercept(request, () => {
      this.viewer = viewer
      return {
        headers: { 'x-ratelimit-remaining': 4000, 'x-ratelimit-reset': reset },
        body: this.#execute({ document, operationName, variableValues: variables, rootValue }),
      }
    })
  }

  #execute(call) {
    const { data, errors } = graphql.executeSync({ schema, fieldResolver, ...call })
    const shown = errors?.map(({ originalError, message, path, locations }) => {
      if (!(originalError instanceof Refusal)) this.faults.push(message)
      return { type: originalError?.type, path, locations, message }
    })
    return { data, errors: shown }
  }
}

function validated(query) {
  const document = graphql.parse(query)
  const [error] = graphql.validate(schema, document)
  if (error) throw error
  return document
}

function fieldResolver(source, args, _context, { fieldName, parentType, returnType }) {
  if (source.unreadable?.includes(fieldName)) throw new Refusal('FORBIDDEN', 'Resource not accessible by this token')
  if (!(fieldName in source)) throw new Error(`the model has no ${parentType}.${fieldName}`)
  const value = typeof source[fieldName] === 'function' ? source[fieldName](args) : source[fieldName]
  return isConnection(returnType) ? page(value, args) : value
}

function page(list, { first, last, after, before }) {
  const cursor = (index) => btoa(`cursor:${index}`)
  const indexOf = (cursor) => Number(/^cursor:(\d+)$/.exec(atob(cursor))[1])
  let [start, end] = [after == null ? 0 : indexOf(after) + 1, before == null ? list.length : indexOf(before)]
  if (first != null) end = Math.min(end, start + first)
  if (last != null) start = Math.max(start, end - last)
  const nodes = list.slice(start, end)
  const edges = nodes.map((node, index) => ({ ...node.edge, node, cursor: cursor(start + index) }))
  const cursors = { startCursor: edges.at(0)?.cursor ?? null, endCursor: edges.at(-1)?.cursor ?? null }
  const pageInfo = { hasPreviousPage: start > 0, hasNextPage: end < list.length, ...cursors }
  return { nodes, edges, pageInfo, totalCount: list.length }
}
