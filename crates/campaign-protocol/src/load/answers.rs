//! A case's `answers`.

use campaign_expr::Template;
use serde_json::Value;

use super::expressions::Place;
use super::loader::Loader;
use super::nodes::{Field, Members};
use crate::cases::{AnswerRule, Answers};
use crate::{keys, settings};

impl Loader<'_> {
    pub(super) fn answers(&mut self, field: Option<Field<'_>>) -> Answers {
        let members = self.record(field, &keys::ANSWERS);
        let mut answers = Answers::default();
        for answer in self.list(members.get("elicitation")) {
            let (result, rule) = self.answer(answer, settings::elicitation_answer);
            answers.elicitation.push(result);
            answers.rules.push(rule);
        }
        for answer in self.list(members.get("sampling")) {
            let (result, rule) = self.answer(answer, settings::sampling_answer);
            if rule.fills_defaults {
                self.error(answer.span(), "`defaults` fills a form, and sampling has none", "remove it");
            }
            answers.sampling.push(result);
            answers.rules.push(rule);
        }
        answers
    }

    /// Parts an answer into the result that is sent, and the keys that are meant for the runner.
    fn answer(&mut self, answer: Field<'_>, check: fn(&Value) -> settings::Checked<Value>) -> (Template, AnswerRule) {
        let place = Place::Input;
        let Some(object) = answer.node.as_object().filter(|_| !self.is_of_old_run()) else {
            let result = self.checked(Some(answer), place, check);
            return (result.unwrap_or(Template::Literal(Value::Null)), AnswerRule::default());
        };
        let members = Members(&object.properties);
        let rule = AnswerRule {
            when: self.condition(members.get("when"), Place::Request),
            fills_defaults: self.setting(members.get("defaults"), settings::flag).unwrap_or(false),
        };
        let mut result: Vec<(String, Template)> = Vec::new();
        if rule.fills_defaults && members.get("action").is_none() {
            result.push(("action".to_owned(), Template::Literal("accept".into())));
        }
        for (member, _) in members.iter().filter(|(member, _)| !["when", "defaults"].contains(&member.key)) {
            result.push((member.key.to_owned(), self.template(member.node, place)));
        }
        let result = Template::object(result);
        if let Some(Err(why)) = result.literal().map(check) {
            self.error(answer.span(), format!("`{}` {why}", answer.key), "");
        }
        (result, rule)
    }
}
