//! The blocks of one read, each held once however many requests it is above or below.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use super::reads::{Block, Link};

/// A block's place in its forest.
pub type Place = usize;

#[derive(Debug)]
pub struct Forest(Vec<Node>);

#[derive(Debug)]
struct Node {
    block: Arc<Block>,
    parent: Option<Place>,
    /// In reading order.
    children: Vec<Place>,
}

impl Forest {
    pub fn new(mut blocks: Vec<Block>, links: Vec<Link>) -> Self {
        blocks.sort_by(|a, b| (&a.order_key, &a.id).cmp(&(&b.order_key, &b.id)));
        let places: BTreeMap<String, Place> = blocks.iter().map(|block| block.id.clone()).zip(0..).collect();
        for link in links {
            if let Some(&place) = places.get(&link.from) {
                blocks[place].links.push(link);
            }
        }
        let node = |block: Block| Node {
            parent: block.parent.as_ref().and_then(|id| places.get(id)).copied(),
            block: Arc::new(block),
            children: Vec::new(),
        };
        let mut forest = Self(blocks.into_iter().map(node).collect());
        forest.cut_cycles();
        for place in 0..forest.0.len() {
            let Node { block, parent, .. } = &forest.0[place];
            // Another request's ancestor may be here too, and is no part of what is above it.
            if let Some(parent) = parent.filter(|_| block.is_whole && !block.deleted && !block.is_field) {
                forest.0[parent].children.push(place);
            }
        }
        forest
    }

    /// Sync can make a cycle of parents. Its least id becomes its top, so that every read finds the same threads.
    fn cut_cycles(&mut self) {
        let mut reached_from = vec![None; self.0.len()];
        for start in 0..self.0.len() {
            let known = self.upwards(start).find(|&place| {
                let is_known = reached_from[place].is_some();
                reached_from[place].get_or_insert(start);
                is_known
            });
            if let Some(entry) = known.filter(|&place| reached_from[place] == Some(start)) {
                let others = self.upwards(entry).skip(1).take_while(|&place| place != entry);
                let top = others.chain([entry]).min_by_key(|&place| &self.0[place].block.id).unwrap_or(entry);
                self.0[top].parent = None;
            }
        }
    }

    fn upwards(&self, from: Place) -> impl Iterator<Item = Place> {
        iter::successors(Some(from), |&place| self.0[place].parent)
    }

    pub fn blocks(&self) -> impl Iterator<Item = (Place, &Arc<Block>)> {
        self.0.iter().map(|node| &node.block).enumerate()
    }

    /// Every block, each with its depth.
    pub fn reading_order(&self) -> impl Iterator<Item = (usize, &Block)> {
        let tops = self.0.iter().enumerate().filter(|(_, node)| node.parent.is_none());
        tops.flat_map(|(place, node)| iter::once((0, &*node.block)).chain(self.descendants(place)))
    }

    /// The parent first.
    pub fn ancestors(&self, of: Place) -> impl Iterator<Item = &Block> {
        self.upwards(of).skip(1).map(|place| &*self.0[place].block)
    }

    pub fn children(&self, of: Place) -> impl Iterator<Item = &Block> {
        self.0[of].children.iter().map(|&place| &*self.0[place].block)
    }

    /// In reading order, each with its depth; a child's is 1.
    pub fn descendants(&self, of: Place) -> impl Iterator<Item = (usize, &Block)> {
        let mut levels = vec![self.0[of].children.iter()];
        iter::from_fn(move || {
            loop {
                let depth = levels.len();
                match levels.last_mut()?.next() {
                    Some(&place) => {
                        levels.push(self.0[place].children.iter());
                        return Some((depth, &*self.0[place].block));
                    }
                    None => _ = levels.pop(),
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From pairs of letters: a block and its parent.
    fn forest(pairs: &str) -> Forest {
        let block = |pair: &str| {
            let (id, parent) = pair.split_at(1);
            Block { id: id.into(), parent: Some(parent.into()), is_whole: true, ..Block::default() }
        };
        Forest::new(pairs.split(' ').map(block).collect(), Vec::new())
    }

    #[test]
    fn descendants_come_in_reading_order() {
        let forest = forest("ca db ba a- ed");
        let lines = forest.descendants(0).map(|(depth, block)| format!("{depth}{}", block.id));
        assert_eq!(lines.collect::<String>(), "1b2d3e1c");
    }

    #[test]
    fn a_cycle_has_the_same_top_from_wherever_it_is_entered() {
        let forest = forest("ad bc cd db ee");
        let above = |place| forest.ancestors(place).take(9).map(|block| &*block.id).collect::<String>();
        assert_eq!([0, 1, 2, 3, 4].map(above), ["db", "", "db", "b", ""]);
        assert_eq!(forest.descendants(1).take(9).count(), 3);
    }
}
