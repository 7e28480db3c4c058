//! The protocol: MCP on standard input and output.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, DiscoverResult, ErrorCode,
    Implementation, JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use super::call::Call;
use super::parts::{self, Parts};
use super::tools::Reply;
use super::{Approvals, Listener, Permissions, Reminders, Tools, approval, schedule};

const INSTRUCTIONS: &str = "These tools read and edit the user's Knowledge Medium notes: a tree of blocks, \
    each with an id, Markdown text and properties. A page is a block with a name.";
const CHANNEL_INSTRUCTIONS: &str = "Requests from the notes arrive as events on this server's channel. \
    The user sees only what you write into the notes, and each event says how to answer and close it.";

const APPROVAL_INSTRUCTIONS: &str = "request_approval puts a question to the person whom you act for.";

/// What a client gets. A tool that is not offered is neither listed nor carried out.
pub struct Offer {
    pub graph: Option<Tools>,
    pub is_read_only: bool,
    pub approvals: Option<Approvals>,
    pub permissions: Option<Permissions>,
    pub reminders: Option<Reminders>,
}

impl Offer {
    fn graph_for(&self, name: &str) -> Option<&Tools> {
        self.graph.as_ref().filter(|_| !(self.is_read_only && Call::writes(name)))
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<Reply, String> {
        match (&self.approvals, &self.reminders, self.graph_for(name)) {
            (Some(approvals), ..) if name == approval::NAME => approvals.request(&arguments).map(Reply::from),
            (_, Some(reminders), Some(tools)) if name == schedule::NAME => {
                reminders.request(tools, arguments).await.map(Reply::from)
            }
            (.., Some(tools)) => tools.call(name, arguments).await.map_err(|error| error.to_string()),
            (.., None) => Err("this run does not have that tool".into()),
        }
    }
}

struct Server {
    offer: Offer,
    parts: Parts,
    has_channel: bool,
}

impl Server {
    async fn call(&self, name: &str, arguments: Value) -> Result<Reply, String> {
        if name == parts::NAME && self.offer.graph.is_some() {
            return self.parts.more(&arguments).map(Reply::from);
        }
        let first = |text| self.parts.first(text);
        let reply = self.offer.call(name, arguments).await.map_err(first)?;
        Ok(Reply { text: first(reply.text), ..reply })
    }
}

/// Serves until the client closes its end.
pub async fn serve_stdio(offer: Offer, listener: Option<Listener>) -> anyhow::Result<()> {
    let server = Server { offer, parts: Parts::default(), has_channel: listener.is_some() };
    let session = match server.serve(rmcp::transport::stdio()).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        session => session?,
    };
    if let Some(listener) = listener {
        tokio::spawn(listener.forward_to(session.peer().clone()));
    }
    session.waiting().await?;
    Ok(())
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::default();
        capabilities.tools = Some(Default::default());
        let instructions = [
            self.offer.graph.as_ref().map(|_| INSTRUCTIONS),
            self.offer.approvals.as_ref().map(|_| APPROVAL_INSTRUCTIONS),
            self.has_channel.then_some(CHANNEL_INSTRUCTIONS),
        ];
        if self.has_channel {
            capabilities.experimental = Some([("claude/channel".to_owned(), JsonObject::new())].into());
        }
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("km", env!("CARGO_PKG_VERSION")))
            .with_instructions(Vec::from_iter(instructions.into_iter().flatten()).join(" "))
    }

    /// This answer makes both CLIs go straight on to `initialize`. The channel needs the session that
    /// it opens, since events come outside any request.
    async fn discover(&self, _: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "server/discover is not offered; initialize", None))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut tools = match &self.offer.graph {
            Some(graph) => graph.list().await,
            None => Vec::new(),
        };
        tools.retain(|tool| self.offer.graph_for(&tool.name).is_some());
        tools.extend(self.offer.graph.as_ref().map(|_| Parts::tool()));
        tools.extend(self.offer.approvals.as_ref().map(|_| Approvals::tool()));
        tools.extend(self.offer.permissions.as_ref().map(|_| Permissions::tool()));
        tools.extend(self.offer.reminders.as_ref().map(|_| Reminders::tool()));
        Ok(ListToolsResult::with_all_items(tools))
    }

    /// A failure is a result too, so that the model reads the reason.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        if let Some(permissions) =
            self.offer.permissions.as_ref().filter(|_| request.name == Permissions::NAME)
        {
            // A client that gives up takes its question back.
            let answer = context.ct.run_until_cancelled(permissions.answer(&arguments)).await;
            return Ok(CallToolResult::success(vec![ContentBlock::text(answer.unwrap_or_default())]).into());
        }
        let result = match self.call(&request.name, arguments).await {
            Ok(Reply { text, image }) => {
                let image = image.map(|image| ContentBlock::image(image.base64, image.mime));
                CallToolResult::success(std::iter::once(ContentBlock::text(text)).chain(image).collect())
            }
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error)]),
        };
        Ok(result.into())
    }
}
