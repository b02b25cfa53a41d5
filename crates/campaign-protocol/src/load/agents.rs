//! `models`, `budget`, and a case with `agent`.

use campaign_expr::Template;
use serde_json::Value;

use super::expressions::Place;
use super::loader::Loader;
use super::nodes::{Field, Members};
use super::tree::to_value;
use crate::agents::{self, Agent, Budget, FollowUp, Model};
use crate::settings::Checked;
use crate::{keys, settings, urls};

const MAX_MODELS: usize = 64;
const KEYS_OF_AGENTS: [&str; 7] = ["model", "system", "max_turns", "tools", "answer_schema", "user", "discover"];
const KEYS_OF_OTHERS: [&str; 8] =
    ["arguments", "params", "answers", "escalate", "requires", "invalid", "cwd", "finally"];

type Settings = Vec<(&'static str, Option<Template>)>;

impl Loader<'_> {
    pub(super) fn models(&mut self, top: Members<'_>) {
        let budget = self.record(top.get("budget"), &keys::BUDGET);
        self.protocol.budget = Budget {
            tokens: self.checked(budget.get("tokens"), Place::Startup, settings::positive),
            cost: self.checked(budget.get("cost"), Place::Startup, agents::amount),
        };
        for (field, at) in self.map(top.get("models")).iter() {
            self.check_name(field.key, at.clone());
            if self.protocol.models.len() == MAX_MODELS {
                self.error(at.clone(), format!("there are more models than the limit of {MAX_MODELS}"), "");
            }
            let model = self.model(field);
            if model.price.is_none() && budget.get("cost").is_some() {
                let message = format!("the model `{}` has no `price`, so `budget.cost` cannot be kept", field.key);
                self.error(
                    at,
                    message,
                    "give it {\"input\": …, \"output\": …} for a million tokens, or use `budget.tokens`",
                );
            }
            self.protocol.models.insert(field.key.to_owned(), model);
        }
        match top.get("budget").filter(|field| field.node.as_object().is_some()) {
            Some(field) if self.protocol.models.is_empty() => {
                self.error(field.span(), "`budget` needs `models`", "remove it")
            }
            Some(field) if budget.0.is_empty() => {
                self.error(field.span(), "`budget` limits nothing", "give it `tokens` or `cost`")
            }
            _ => {}
        }
    }

    fn model(&mut self, field: Field<'_>) -> Model {
        let members = self.record(Some(field), &keys::MODEL);
        self.setting(members.get("description"), settings::text);
        let model = Model {
            api: self.checked(members.get("api"), Place::Startup, agents::api),
            url: self.checked(members.get("url"), Place::Startup, settings::url),
            model: self.checked(members.get("model"), Place::Startup, settings::name),
            key: self.checked(members.get("key"), Place::Startup, settings::name),
            headers: self.checked(members.get("headers"), Place::Startup, settings::headers),
            ca_file: self.checked(members.get("ca_file"), Place::Startup, settings::name),
            options: self.checked(members.get("options"), Place::Startup, agents::options),
            timeout: self.checked(members.get("timeout"), Place::Startup, settings::timeout),
            retries: self.checked(members.get("retries"), Place::Startup, agents::retries),
            price: self.checked(members.get("price"), Place::Startup, agents::price),
        };
        members.get("key").into_iter().for_each(|key| self.refuse_literal_secret(key, |_| true));
        self.refuse_typed_secrets(members, model.url.as_ref());
        if let Some(field) = members.get("url")
            && let Some(path) = to_value(field.node).as_str().and_then(urls::endpoint_at_end)
        {
            self.error(
                field.span(),
                format!("`url` ends in {path}, which the runner adds itself"),
                "give the base before it",
            );
        }
        model
    }

    pub(super) fn refuse_keys_of_agents(&mut self, members: Members<'_>) {
        for (member, at) in members.iter().filter(|(member, _)| KEYS_OF_AGENTS.contains(&member.key)) {
            self.error(at, format!("`{}` has no meaning here", member.key), "it belongs to a case with `agent`");
        }
    }

    /// `timeout` and `server` are the case's own, if it has them.
    pub(super) fn agent(&mut self, members: Members<'_>, timeout: Option<Template>, server: Option<usize>) -> Agent {
        for (member, at) in members.iter().filter(|(member, _)| KEYS_OF_OTHERS.contains(&member.key)) {
            self.error(at, format!("`{}` has no meaning with `agent`", member.key), "the model chooses its own calls");
        }
        if let Some(field) = members.get("agent").filter(|_| self.protocol.models.is_empty()) {
            let help = "add \"models\": {\"main\": {\"url\": …, \"model\": …}} at the top";
            self.error(field.span(), "`agent` needs a model", help);
        }
        let discover = self.record(members.get("discover"), &keys::DISCOVER);
        let mut settings: Settings = vec![
            ("agent", self.checked(members.get("agent"), Place::Input, settings::name)),
            ("model", self.model_name(members.get("model"))),
            ("system", self.checked(members.get("system"), Place::Input, settings::text)),
            ("max_turns", self.checked(members.get("max_turns"), Place::Input, agents::max_turns)),
            ("timeout", timeout),
            ("tools", self.checked(members.get("tools"), Place::Input, settings::names)),
            ("answer_schema", self.checked(members.get("answer_schema"), Place::Input, settings::object)),
            ("discover.visible", self.checked(discover.get("visible"), Place::Input, settings::names)),
            ("discover.top", self.checked(discover.get("top"), Place::Input, settings::positive)),
            ("discover.model", self.model_name(discover.get("model"))),
        ];
        let follow_up = members.get("user").and_then(|user| self.user(user, &mut settings));
        Agent {
            settings: settings.into_iter().filter_map(|(key, template)| Some((key, template?))).collect(),
            follow_up,
            discovers: members.get("discover").is_some(),
            server,
        }
    }

    fn model_name(&mut self, field: Option<Field<'_>>) -> Option<Template> {
        let id: Checked<_> =
            agents::model_id(&field.map_or(Value::Null, |field| to_value(field.node)), &self.protocol.models);
        self.checked(field, Place::Input, |_| id)
    }

    /// A user that a model plays goes into `settings`.
    fn user(&mut self, field: Field<'_>, settings: &mut Settings) -> Option<FollowUp> {
        let is_scripted = field.node.as_object().is_some_and(|user| user.get("when").or(user.get("say")).is_some());
        if is_scripted {
            let user = self.record(Some(field), &keys::SCRIPTED_USER);
            let say = self.checked(user.get("say"), Place::FollowUp, settings::name);
            return self
                .condition(user.get("when"), Place::FollowUp)
                .zip(say)
                .map(|(when, say)| FollowUp { when, say });
        }
        let user = self.record(Some(field), &keys::PLAYED_USER);
        settings.push(("user.model", self.model_name(user.get("model"))));
        settings.push(("user.system", self.checked(user.get("system"), Place::Input, settings::text)));
        settings.push(("user.until", self.checked(user.get("until"), Place::Input, settings::name)));
        None
    }
}
