// One project, its issues and their people. `root` shows them as the objects of GitHub's schema.

export const VIEWER = 'dispatch-bot'
const MOST_COMMENT_CHARACTERS = 65_536

// GitHub's times are whole seconds.
export const minutesAgo = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString().replace(/\.\d+/, '')

export class Refusal extends Error {
  constructor(type, message) {
    super(message)
    this.type = type
  }
}

const refuse = (type, message) => {
  throw new Refusal(type, message)
}
const user = (login) => (login === null ? null : { __typename: 'User', id: `U_${login}`, login })

export class Model {
  owner = { login: 'acme', __typename: 'Organization' }
  projectNumber = 7
  // Whose request is being executed.
  viewer = VIEWER
  // Each field's options, or null for a text field.
  fields = { Title: null, Status: ['Backlog', 'Todo', 'In Progress', 'Done'], Lane: null }
  items = []
  issues = []
  // An organization's member need not be able to write, and one whose membership is private shows as a stranger.
  people = {
    [VIEWER]: { permission: 'WRITE', association: 'COLLABORATOR' },
    maintainer: { permission: 'ADMIN', association: 'MEMBER' },
    writer: { permission: 'WRITE', association: 'COLLABORATOR' },
    reader: { permission: 'READ', association: 'MEMBER' },
    triager: { permission: 'TRIAGE', association: 'COLLABORATOR' },
  }

  // An issue that is not on the board. `unreadable` names fields that the token may not see.
  issue(fields = {}) {
    const number = this.issues.length + 1
    const issue = {
      ...{ number, task: `acme/app#${number}`, title: `Issue ${number}`, body: `Body of ${number}.`, state: 'OPEN' },
      ...{ author: 'maintainer', createdAt: minutesAgo(10_000 - number), parent: null, unreadable: [] },
      ...{ assignees: [], labels: [], blockedBy: [], subIssues: [], comments: [], reopenings: [] },
      ...fields,
    }
    this.issues.push(issue)
    return issue
  }

  // An issue on the board, which nothing holds unless `fields` does.
  add(fields = {}) {
    const issue = this.issue(fields)
    issue.values = { Status: 'Todo', ...fields.values }
    this.items.push({ type: 'ISSUE', issue, values: issue.values })
    return issue
  }

  // `type` is DRAFT_ISSUE, PULL_REQUEST or REDACTED.
  addOther(type, title) {
    this.items.push({ type, title, values: { Status: 'Todo' } })
  }

  comment(issue, author, body, createdAt = minutesAgo(0)) {
    issue.comments.push({ id: `IC_${issue.number}_${issue.comments.length}`, author, body, createdAt })
    return issue.comments.at(-1)
  }

  root() {
    const owner = (type) => (args) =>
      args.login.toLowerCase() === this.owner.login && (!type || type === this.owner.__typename)
        ? { ...this.owner, id: 'O_1', projectV2: (args) => this.#project(args.number) }
        : type && refuse('NOT_FOUND', `Could not resolve to a ${type} with the login of '${args.login}'.`)
    return {
      viewer: () => user(this.viewer),
      user: owner('User'),
      organization: owner('Organization'),
      repositoryOwner: owner(null),
      repository: ({ owner, name }) =>
        `${owner}/${name}` === 'acme/app'
          ? this.#repository()
          : refuse('NOT_FOUND', `Could not resolve to a Repository with the name '${owner}/${name}'.`),
      node: ({ id }) => this.#node(id),
      nodes: ({ ids }) => (ids.length > 100 ? refuse('ARGUMENT_LIMIT', 'Too many ids') : ids.map((id) => this.#node(id))),
      addComment: ({ input: { subjectId, body } }) => {
        const issue = this.issues.find((issue) => subjectId === `I_${issue.number}` && !issue.deleted)
        if (!issue) return this.#node(subjectId)
        if (issue.locked) refuse('UNPROCESSABLE', 'Unable to create comment because issue is locked.')
        if ([...body].length > MOST_COMMENT_CHARACTERS) {
          refuse('UNPROCESSABLE', `Body is too long (maximum is ${MOST_COMMENT_CHARACTERS} characters)`)
        }
        const node = this.#comment(this.comment(issue, this.viewer, body))
        return { clientMutationId: null, commentEdge: { node }, subject: this.#issue(issue) }
      },
    }
  }

  #node(id) {
    if (id === 'PVT_1') return this.#project(this.projectNumber)
    const issue = this.issues.find((issue) => id === `I_${issue.number}` && !issue.deleted)
    const item = this.items.find((item) => id === this.#itemId(item))
    if (!issue && !item) return new Refusal('NOT_FOUND', `Could not resolve to a node with the global id of '${id}'`)
    return issue ? this.#issue(issue) : this.#item(item)
  }

  #project(number) {
    if (number !== this.projectNumber) refuse('NOT_FOUND', `Could not resolve to a ProjectV2 with the number ${number}.`)
    const fields = Object.entries(this.fields).map(([name, options]) => ({
      __typename: options ? 'ProjectV2SingleSelectField' : 'ProjectV2Field',
      name,
      options: options?.map((name) => ({ name })),
    }))
    const items = () => this.items.map((item) => this.#item(item))
    const url = `https://github.example/${this.owner.__typename === 'User' ? 'users' : 'orgs'}/${this.owner.login}/projects/${number}`
    return { __typename: 'ProjectV2', id: 'PVT_1', number, url, title: 'Work', closed: false, fields, items }
  }

  #itemId(item) {
    return `PVTI_${item.issue?.number ?? item.title}`
  }

  #item(item) {
    const other = { DRAFT_ISSUE: 'DraftIssue', PULL_REQUEST: 'PullRequest' }[item.type]
    const value = (value) =>
      value?.text === undefined
        ? { __typename: 'ProjectV2ItemFieldSingleSelectValue', name: value }
        : { __typename: 'ProjectV2ItemFieldTextValue', text: value.text }
    return {
      ...{ __typename: 'ProjectV2Item', id: this.#itemId(item), type: item.type, isArchived: false },
      unreadable: item.issue?.unreadable,
      project: () => this.#project(this.projectNumber),
      fieldValueByName: ({ name }) => (item.values[name] ? value(item.values[name]) : null),
      content: () => (item.issue ? this.#issue(item.issue) : other ? { __typename: other, title: item.title } : null),
    }
  }

  #repository() {
    const collaborators = ({ login, query }) =>
      Object.entries(this.people)
        .filter(([name]) => (login ? name === login : name.includes(query ?? '')))
        .map(([name, { permission }]) => ({ ...user(name), edge: { permission } }))
    const issue = ({ number }) => this.#node(`I_${number}`)
    const names = { id: 'R_1', name: 'app', nameWithOwner: 'acme/app', owner: this.owner }
    return { __typename: 'Repository', ...names, viewerPermission: 'WRITE', isArchived: false, collaborators, issue }
  }

  #comment(comment) {
    const authorAssociation = this.people[comment.author]?.association ?? 'NONE'
    const { author } = comment
    const shown = { author: user(author), authorAssociation, viewerDidAuthor: author === this.viewer, isMinimized: false }
    return { __typename: 'IssueComment', ...comment, ...shown }
  }

  #issue(issue) {
    const issues = (list) => () => list.map((other) => this.#issue(other))
    const { number, title, body, state, createdAt, unreadable } = issue
    return {
      ...{ __typename: 'Issue', id: `I_${number}`, number, title, body, state, createdAt, unreadable },
      ...{ url: `https://github.example/acme/app/issues/${number}`, closed: state === 'CLOSED', locked: !!issue.locked },
      author: user(issue.author),
      authorAssociation: this.people[issue.author]?.association ?? 'NONE',
      repository: () => this.#repository(),
      parent: () => issue.parent && this.#issue(issue.parent),
      blockedBy: issues(issue.blockedBy),
      subIssues: issues(issue.subIssues),
      assignees: () => issue.assignees.map(user),
      labels: () => issue.labels.map((name) => ({ name })),
      comments: () => issue.comments.map((comment) => this.#comment(comment)),
      // An issue of acme's does not name a project of another owner.
      projectItems: () =>
        this.items.filter((item) => item.issue === issue && this.owner.login === 'acme').map((item) => this.#item(item)),
      timelineItems: ({ itemTypes }) => {
        if (String(itemTypes) !== 'REOPENED_EVENT') throw new Error('the timeline has only reopenings')
        return issue.reopenings.map((createdAt) => ({ __typename: 'ReopenedEvent', createdAt }))
      },
    }
  }
}
