//! `services`.

use std::sync::Arc;

use campaign_expr::{Shape, Template};

use super::expressions::Place;
use super::loader::Loader;
use super::nodes::Field;
use crate::model::{ServerSpec, Service};
use crate::{keys, settings};

const MAX_SERVICES: usize = 64;

impl Loader<'_> {
    pub(super) fn services(&mut self, field: Option<Field<'_>>) {
        let services = self.map(field);
        // All names come first, since a service can read the port of any other.
        for (service, at) in services.iter() {
            self.check_name(service.key, at.clone());
            if self.protocol.services.keys().any(|other| other.eq_ignore_ascii_case(service.key)) {
                let help = "names must differ in more than letter case";
                self.error(at.clone(), format!("duplicate service name `{}`", service.key), help);
            }
            if self.protocol.services.len() == MAX_SERVICES {
                self.error(at, format!("there are more services than the limit of {MAX_SERVICES}"), "");
            }
            self.protocol.services.insert(service.key.to_owned(), Service { program: Arc::default(), ready: None });
        }
        for (field, _) in services.iter() {
            let service = self.service(field);
            self.protocol.services.insert(field.key.to_owned(), service);
        }
    }

    /// `template_reads` must not yet hold what the models and the services themselves read.
    pub(super) fn find_services_of_models(&mut self, of_models: &Shape) {
        let protocol = &self.protocol;
        let reads = |shape: &Shape, name: &str| shape.named("services").is_some_and(|all| all.field(name).is_some());
        let is_read_by_another = |name: &str| {
            let others = protocol.services.iter().filter(|(other, _)| *other != name);
            let templates = others.flat_map(|(_, other)| [&other.program.args, &other.program.env]).flatten();
            templates.flat_map(Template::expressions).any(|expression| reads(expression.reads(), name))
        };
        let is_theirs = |name: &&String| {
            reads(of_models, name) && !reads(&protocol.template_reads, name) && !is_read_by_another(name)
        };
        self.protocol.services_of_models = protocol.services.keys().filter(is_theirs).cloned().collect();
    }

    fn service(&mut self, field: Field<'_>) -> Service {
        let members = self.record(Some(field), &keys::SERVICE);
        self.setting(members.get("description"), settings::text);
        let program = ServerSpec {
            command: self.checked(members.get("command"), Place::Startup, settings::name),
            args: self.checked(members.get("args"), Place::Startup, settings::words),
            env: self.checked(members.get("env"), Place::Startup, settings::environment),
            inherit_env: self.checked(members.get("inherit_env"), Place::Startup, settings::inheritance),
            cwd: self.checked(members.get("cwd"), Place::Startup, settings::name),
            startup_timeout: self.checked(members.get("startup_timeout"), Place::Startup, settings::timeout),
            ..ServerSpec::default()
        };
        self.refuse_typed_secrets(members, None);
        Service { program: Arc::new(program), ready: self.checked(members.get("ready"), Place::Startup, settings::url) }
    }
}
