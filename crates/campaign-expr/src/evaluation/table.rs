//! Long lists of objects, kept by column. As JSON and then again as `cel`'s maps, a row of one number takes 650 bytes.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use cel::ExecutionError;
use cel::common::traits::Indexer;
use cel::common::types::{CelList, CelMap, CelMapKey, CelString, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use serde_json::{Map, Value};

use crate::evaluation::budget::{VALUE_BYTES, spend, weight};
use crate::evaluation::convert::into_cel;
use crate::syntax::shape::Shape;

/// The value of a variable that is a map of long lists.
pub type Tables = BTreeMap<String, Arc<Table>>;

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// A column ends with the last row that has its key.
    columns: Vec<(String, Vec<Option<Value>>)>,
    rows: usize,
}

impl Table {
    /// Rows may come in any order.
    pub fn set_row(&mut self, row: usize, members: Map<String, Value>) {
        self.rows = self.rows.max(row + 1);
        for (key, value) in members {
            let known = self.columns.iter().position(|(name, _)| *name == key);
            let position = known.unwrap_or(self.columns.len());
            if known.is_none() {
                self.columns.push((key, Vec::new()));
            }
            let cells = &mut self.columns[position].1;
            cells.resize(cells.len().max(row + 1), None);
            cells[row] = Some(value);
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn row(&self, row: usize) -> Value {
        self.members(row).map(|(key, value)| (key, value.clone())).collect()
    }

    pub fn to_json(&self) -> Value {
        (0..self.rows).map(|row| self.row(row)).collect()
    }

    fn members(&self, row: usize) -> impl Iterator<Item = (&str, &Value)> {
        self.columns.iter().filter_map(move |(key, cells)| Some((key.as_str(), cells.get(row)?.as_ref()?)))
    }
}

/// Converts the tables that `shape` reaches.
pub fn to_cel<'v>(tables: &'v Tables, shape: &Shape) -> Box<dyn Val + 'v> {
    let convert = |(name, table): (&'v String, &Arc<Table>)| {
        let each = shape.field(name)?.element();
        let convert_row = |row| match each {
            Some(each) if each.is_open() => into_cel(table.row(row)),
            _ => Box::new(Row { table: table.clone(), row }),
        };
        let rows = CelList::from((0..table.rows).map(convert_row).collect::<Vec<Box<dyn Val + 'v>>>());
        Some((CelMapKey::from(name.as_str()), Box::new(rows) as Box<dyn Val + 'v>))
    };
    Box::new(CelMap::from(tables.iter().filter_map(convert).collect::<HashMap<_, _>>()))
}

/// Stands for a map of which an expression only looks up keys.
#[derive(Clone, Debug)]
pub struct Row {
    table: Arc<Table>,
    row: usize,
}

impl StaticVal for Row {}

impl Val for Row {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type("row"));
        &TYPE
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)> {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl Indexer for Row {
    fn get<'b, 'v>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError> {
        let key = key.downcast_ref::<CelString>().map_or("", |key| key.inner());
        let Some((_, value)) = self.table.members(self.row).find(|(name, _)| *name == key) else {
            return Err(ExecutionError::NoSuchKey(Arc::new(key.to_owned())));
        };
        let value = into_cel(value.clone());
        spend(weight(value.as_ref()) / VALUE_BYTES, 0)?;
        Ok(CowVal::Owned(value))
    }

    fn steal<'v>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        self.get(key).map(CowVal::into_owned)
    }
}
