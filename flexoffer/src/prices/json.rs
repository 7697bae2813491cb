//! Prices as JSON. A row is any object with a layout's start and price, however deep a query has nested it.

use std::cell::Cell;

use super::{
    layouts::{LAYOUTS, Quoted},
    read::Published,
    rows::{Record, Rows, Value},
    tree::{Lines, Node},
};
use crate::{
    ReadError, ReadOptions,
    error::require,
    limits::MAX_COLUMNS,
    table::{parse_lone_number, resembles_end},
    text::{quoted, shortened},
    time::DateOrder,
};

/// The keys under which services say what went wrong.
const COMPLAINTS: [&str; 4] = ["message", "detail", "error", "msg"];

pub(super) fn read(text: &str, options: &ReadOptions) -> Result<Published, ReadError> {
    let root = match Node::parse(text) {
        // Files that were joined may each have a byte-order mark.
        Err(_) if text.contains('\u{feff}') => return read(&text.replace('\u{feff}', ""), options),
        documents => Node::List(documents?),
    };
    let found = LAYOUTS.iter().find_map(|layout| {
        let pairs = layout.starts.iter().flat_map(|start| layout.prices.iter().map(move |price| (*start, *price)));
        let mut pairs = pairs.filter_map(|(start, price)| match price {
            Quoted::Field(field, unit) => Some((start, field, unit, false)),
            Quoted::ByArea(field, unit) => Some((start, field, unit, true)),
            Quoted::AreaColumns(_) => None,
        });
        let is_there = |start, field| has_row(&root, start, field, layout.skipped);
        pairs.find(|&(start, field, ..)| is_there(start.name(), field)).map(|pair| (layout, pair))
    });
    let (layout, (start, price_field, unit, by_area)) = found.ok_or_else(|| no_layout(&root))?;
    let rows = Rows::new(layout, start, Ok(None), options);
    let mut walk = Walk { rows, price_field, unit, by_area, is_first_row: true, lines: &Lines::new(text) };
    walk.visit(&root, Around::default())?;
    walk.rows.finish()
}

/// The items of a list are alike, so a few from each end tell the layout. That saves a pass for each layout.
fn has_row(node: &Node, start: &str, price: &str, skipped: Option<&str>) -> bool {
    const SAMPLE: usize = 100;
    let (first, rest) = node.items().split_at(node.items().len().min(SAMPLE));
    let members = node.members().iter().filter(|(key, _)| Some(&**key) != skipped).map(|(_, value)| value);
    let mut within = first.iter().chain(rest.iter().rev().take(SAMPLE)).chain(members);
    node.get(start).and(node.get(price)).is_some() || within.any(|node| has_row(node, start, price, skipped))
}

fn no_layout(root: &Node) -> ReadError {
    let complaint = root.find_map(&|node| {
        COMPLAINTS.iter().find_map(|key| if let Some(Node::Text(text)) = node.get(key) { Some(text) } else { None })
    });
    ReadError::new(match complaint {
        Some(text) => format!("the JSON holds no prices, but says: {}", shortened(text)),
        None => "the JSON holds no prices: no object in it has start and price, or a known publisher's keys".to_owned(),
    })
}

/// What the objects around a row say for all their rows.
#[derive(Default, Clone, Copy)]
struct Around<'a> {
    /// In the order of [`Walk::shared_fields`].
    shared: [Option<&'a Node<'a>>; 4],
    /// The place in the layout's list of areas, from 1.
    area_number: Option<usize>,
}

impl<'a> Around<'a> {
    fn learn(&mut self, object: &'a Node<'a>, fields: [Option<&str>; 4]) {
        for (value, field) in self.shared.iter_mut().zip(fields) {
            *value = field.and_then(|field| object.get(field)).or(*value);
        }
    }
}

struct Walk<'a> {
    rows: Rows<'a>,
    price_field: &'static str,
    unit: &'static str,
    by_area: bool,
    is_first_row: bool,
    lines: &'a Lines<'a>,
}

impl<'a> Walk<'a> {
    fn shared_fields(&self) -> [Option<&'static str>; 4] {
        let layout = self.rows.layout;
        [layout.area, layout.currency, layout.unit, layout.step_seconds]
    }

    fn is_row(&self, node: &Node) -> bool {
        node.get(self.rows.start.name()).and(node.get(self.price_field)).is_some()
    }

    fn visit(&mut self, node: &'a Node<'a>, mut around: Around<'a>) -> Result<(), ReadError> {
        // Beside rows, an object that is none is a damaged one, and must not vanish.
        let holds_rows = node.items().iter().any(|item| self.is_row(item));
        for item in node.items() {
            let is_row = holds_rows && !item.members().is_empty();
            if is_row { self.take(item, around) } else { self.visit(item, around) }?;
        }
        if self.is_row(node) {
            return self.take(node, around);
        }
        let layout = self.rows.layout;
        // A query may ask for the currency in the part that is skipped, and nowhere else.
        for object in layout.skipped.and_then(|key| node.get(key)).into_iter().chain([node]) {
            around.learn(object, self.shared_fields());
        }
        for (key, value) in node.members().iter().filter(|(key, _)| Some(&**key) != layout.skipped) {
            if Some(&**key) == layout.area_list && value.items().len() > 1 {
                for (number, item) in (1..).zip(value.items()) {
                    self.visit(item, Around { area_number: Some(number), ..around })?;
                }
            } else {
                self.visit(value, around)?;
            }
        }
        Ok(())
    }

    fn take(&mut self, object: &'a Node<'a>, mut around: Around<'a>) -> Result<(), ReadError> {
        let shared_fields = self.shared_fields();
        around.learn(object, shared_fields);
        let (lines, last_key) = (self.lines, &Cell::new(&*object.members()[0].0));
        let entry = Entry { object, shared_fields, around, index: None, by_area: None, lines, last_key };
        self.add(entry).map_err(|problem| ReadError::near(lines.of(last_key.get()), problem))
    }

    fn add(&mut self, entry: Entry) -> Result<(), String> {
        let (start_field, price_field) = (self.rows.start.name(), self.price_field);
        let prices = entry.object.get(price_field).unwrap_or(&Node::Null);
        require!(entry.object.get(start_field).is_some(), String::from, "{start_field} is missing");
        require!(
            entry.object.get(price_field).is_some(),
            String::from,
            "{price_field} is missing; for none, write null"
        );
        let keys = entry.object.members().len().max(prices.members().len());
        require!(keys <= MAX_COLUMNS, String::from, "a row has more than {MAX_COLUMNS} keys");
        if let Some(end) = self.rows.layout.end.filter(|_| std::mem::take(&mut self.is_first_row))
            && entry.object.get(end).is_none()
            && self.rows.layout.step_seconds.is_none_or(|step| entry.number(step) == Ok(None))
            && let Some((other, _)) = entry.object.members().iter().find(|(key, _)| resembles_end(key))
        {
            return Err(format!("there is no key {end}, but an unknown one, {}", quoted(other)));
        }
        if self.by_area {
            require!(matches!(prices, Node::Object(_) | Node::Null), String::from, "{price_field} is not an object");
            for (area, _) in prices.members() {
                if self.rows.picker.takes(area)? {
                    self.rows.add(&Entry { by_area: Some(prices), ..entry }, area, self.unit)?;
                }
            }
            return Ok(());
        }
        let number = entry.around.area_number.map(|number| number.to_string()).unwrap_or_default();
        let area = Some(entry.text(self.rows.layout.area)?).filter(|area| !area.is_empty()).unwrap_or(&number);
        if !self.rows.picker.takes(area)? {
            return Ok(());
        }
        let Some(Node::List(starts)) = entry.object.get(start_field) else {
            return self.rows.add(&entry, price_field, self.unit);
        };
        let (count, priced) = (starts.len(), prices.items().len());
        require!(count == priced, String::from, "{start_field} has {count} entries, but {price_field} has {priced}");
        (0..count).try_for_each(|index| {
            let added = self.rows.add(&Entry { index: Some(index), ..entry }, price_field, self.unit);
            added.map_err(|problem| format!("entry {} of {problem}", index + 1))
        })
    }
}

#[derive(Clone, Copy)]
struct Entry<'a, 'k> {
    object: &'a Node<'a>,
    shared_fields: [Option<&'static str>; 4],
    around: Around<'a>,
    /// The row's place, where each field is a list with an item for each row.
    index: Option<usize>,
    /// The object that has the price under the area's name.
    by_area: Option<&'a Node<'a>>,
    lines: &'a Lines<'a>,
    /// A fault is in the field that was read last.
    last_key: &'k Cell<&'a str>,
}

impl Record for Entry<'_, '_> {
    fn get(&self, field: &str) -> Result<Value<'_>, String> {
        let node = match self.shared_fields.iter().position(|shared| *shared == Some(field)) {
            Some(place) => self.around.shared[place],
            None => {
                let member = self.object.member(field).or_else(|| self.by_area?.member(field));
                member.inspect(|(key, _)| self.last_key.set(key)).map(|(_, value)| value)
            }
        };
        match node.map(|node| self.index.and_then(|index| node.items().get(index)).unwrap_or(node)) {
            None | Some(Node::Null) => Ok(Value::Text("")),
            Some(Node::Text(text)) => Ok(Value::Text(text.trim())),
            Some(Node::Number(number)) => Ok(Value::Number(*number)),
            Some(_) => Err(format!("{field}: this is neither a number nor text")),
        }
    }

    fn parse_number(&self, text: &str) -> Result<f64, String> {
        parse_lone_number(text)
    }

    fn date_order(&self) -> Option<DateOrder> {
        None
    }

    fn line(&self) -> Option<u64> {
        self.lines.of(&self.object.members()[0].0)
    }
}
