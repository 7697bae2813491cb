//! Finding the meters in XML, where they stand alone or inside a message's or SOAP's envelope, within the limits.

use quick_xml::events::Event;

use super::shortened;

const DEEPEST: usize = 32;
/// One meter's values are all in memory while it is read.
const MOST_VALUES_OF_A_METER: usize = 200_000;

#[derive(Default)]
struct Scan {
    /// Where each open element begins.
    open: Vec<usize>,
    /// How many were open at the start of the `MeterReadings` that is open now.
    list_depth: Option<usize>,
    has_list: bool,
    values: usize,
}

impl Scan {
    fn start(&mut self, name: &str, offset: usize) -> Result<(), String> {
        match name {
            _ if self.open.len() == DEEPEST => return Err(format!("the XML is nested deeper than {DEEPEST} elements")),
            "MeterReadings" if self.list_depth.is_some() => return Err("a MeterReadings is inside another".into()),
            "MeterReadings" => (self.list_depth, self.has_list) = (Some(self.open.len()), true),
            "Readings" | "IntervalReadings" => self.values += 1,
            _ => {}
        }
        self.open.push(offset);
        match self.values {
            ..=MOST_VALUES_OF_A_METER => Ok(()),
            _ => Err(format!("a MeterReading may have {MOST_VALUES_OF_A_METER} values")),
        }
    }

    /// Takes the text of the element that was last taken off `open`, and says whether it is a meter's.
    fn end(&mut self, name: &str, element: &str) -> Result<bool, String> {
        let depth_in_list = self.list_depth.map(|depth| self.open.len() - depth);
        match (name, depth_in_list) {
            (_, Some(0)) => self.list_depth = None,
            ("MeterReading", Some(1)) => {
                self.values = 0;
                return Ok(true);
            }
            ("Verb", None) if element.contains("delete") || element.contains("cancel") => {
                return Err("this message takes readings back: send corrected ones instead".into());
            }
            _ => {}
        }
        Ok(false)
    }
}

/// Visits the text of each `MeterReading`. An error gets the line on which the element at fault begins.
pub fn each_meter(xml: &str, mut visit: impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
    let (mut events, mut scan) = (quick_xml::Reader::from_str(xml), Scan::default());
    events.config_mut().expand_empty_elements = true;
    loop {
        let mut offset = events.buffer_position() as usize;
        let outcome = match events.read_event() {
            Ok(Event::Start(element)) => scan.start(element.local_name().into_inner(), offset),
            Ok(Event::End(end)) => {
                offset = scan.open.pop().unwrap_or_default();
                let element = xml.get(offset..events.buffer_position() as usize).unwrap_or_default();
                let is_meter = scan.end(end.local_name().into_inner(), element);
                is_meter.and_then(|is_meter| if is_meter { visit(element) } else { Ok(()) })
            }
            Ok(Event::DocType(_)) => Err("the XML may not have a DOCTYPE".into()),
            Ok(Event::Eof) if !scan.open.is_empty() => Err("the XML is cut short".into()),
            Ok(Event::Eof) if scan.has_list => return Ok(()),
            Ok(Event::Eof) => return Err("the XML has no MeterReadings of IEC 61968-9".into()),
            Ok(_) => Ok(()),
            Err(error) => Err(format!("not valid XML: {error}")),
        };
        let line = || xml.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        outcome.map_err(|fault| shortened(format!("line {}: {fault}", line())))?;
    }
}
